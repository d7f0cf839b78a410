#include "http_fixture.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

static void note(struct http_call *call, const char *text)
{
	dprintf(((struct fixture *)http_context(call))->notes[1], "%s\n", text);
}

static int await_release(struct http_call *call, struct error *error)
{
	struct fixture *fixture = http_context(call);
	struct pollfd watch[] = { { fixture->release[0], POLLIN }, { http_hangup_fd(call), POLLRDHUP } };
	char byte;
	note(call, "waiting");
	if (poll(watch, 2, 20000) > 0 && watch[0].revents && read(watch[0].fd, &byte, 1) == 1)
		return 0;
	note(call, watch[1].revents ? "hung up" : "forgotten");
	return fail(error, ERROR_CANCELLED, "not released");
}

static int show(struct http_call *call, struct error *error)
{
	json_t *body = json_pack("[s?,s?,s?]", http_param(call, "id"), http_query(call, "q"),
				 http_header(call, "x-test"));
	return http_reply_json(call, 200, body, error);
}

static int echo_json(struct http_call *call, struct error *error)
{
	json_t *body = http_body_json(call, BODY_LIMIT_BYTES, error);
	return body ? http_reply_json(call, 200, body, error) : -1;
}

static int echo(struct http_call *call, struct error *error)
{
	g_autoptr(GBytes) body = http_body_bytes(call, INT32_MAX, error);
	if (!body)
		return -1;
	return http_reply(call, 200, NULL, g_bytes_get_data(body, NULL), g_bytes_get_size(body));
}

static int count(void *total, const void *data G_GNUC_UNUSED, size_t size, struct error *error G_GNUC_UNUSED)
{
	*(json_int_t *)total += (json_int_t)size;
	return 0;
}

static int upload(struct http_call *call, struct error *error)
{
	json_int_t total = 0;
	note(call, "uploading");
	if (http_body_to_sink(call, INT64_MAX, count, &total, error) == 0)
		return http_reply_json(call, 200, json_integer(total), error);
	note(call, error->kind == ERROR_CANCELLED ? "upload aborted" : "upload failed");
	return -1;
}

static int stream_from(struct http_call *call, int fd, int64_t size, struct error *error)
{
	if (http_stream_begin(call, 200, NULL, size, error) < 0)
		return -1;
	char buffer[32 * 1024];
	for (int64_t left = size == HTTP_SIZE_UNKNOWN ? INT64_MAX : size; left > 0;) {
		ssize_t got = read(fd, buffer, MIN((size_t)left, sizeof(buffer)));
		if (got <= 0)
			return fail(error, ERROR_CONFLICT, "the file ended early");
		if (http_stream_write(call, buffer, (size_t)got, error) < 0)
			return -1;
		left -= got;
	}
	return 0;
}

static int copy_file(struct http_call *call, struct error *error)
{
	scoped_fd int fd = open(http_query(call, "path"), O_RDONLY | O_CLOEXEC);
	int64_t size = g_ascii_strtoll(http_query(call, "size"), NULL, 10);
	int result = stream_from(call, fd, size, error);
	note(call, result == 0 ? "copied" : "copy failed");
	return result;
}

static int wait_then_reply(struct http_call *call, struct error *error)
{
	return await_release(call, error) < 0 ? -1 : http_reply(call, 200, NULL, "done", 4);
}

static int events(struct http_call *call, struct error *error)
{
	if (http_events_begin(call, error) < 0 || await_release(call, error) < 0 ||
	    http_events_send(call, "out", "one\r\ntwo", error) < 0 || await_release(call, error) < 0 ||
	    http_events_keep_alive(call, error) < 0 || http_events_send(call, NULL, "last", error) < 0)
		return -1;
	return http_query(call, "abort") ? fail(error, ERROR_UNAVAILABLE, "the source died") : 0;
}

static int drip(struct http_call *call, struct error *error)
{
	if (http_stream_begin(call, 200, NULL, HTTP_SIZE_UNKNOWN, error) < 0)
		return -1;
	for (const char *at = http_query(call, "text"); *at; at++)
		if (http_stream_write(call, at, 1, error) < 0)
			return -1;
	return 0;
}

static int redirect(struct http_call *call, struct error *error)
{
	if (http_reply_header(call, "Location", http_query(call, "to"), error) < 0)
		return -1;
	return http_reply(call, 302, NULL, NULL, 0);
}

static int busy(struct http_call *call G_GNUC_UNUSED, struct error *error)
{
	return fail(error, ERROR_BUSY, "full \xff");
}

static int require_key(struct http_call *call, struct error *error)
{
	if (http_header(call, "Authorization"))
		return 0;
	error_set(error, ERROR_DENIED, "no key");
	return http_fail_with(call, 401);
}

static void reply_plainly(struct http_call *call, int status, const struct error *error)
{
	http_reply(call, status, "text/plain", error->message, strlen(error->message));
}

static void record(void *fixture, const struct http_record *request)
{
	dprintf(((struct fixture *)fixture)->notes[1], "%s %s %d\n", request->method, request->pattern,
		request->status);
}

static const struct http_route open_routes[] = {
	{ "GET", "/", show },
	{ "GET", "/items/{id}", show },
	{ "POST", "/items/{id}", show },
	{ "GET", "/tree/{id...}", show },
	{ "POST", "/json", echo_json },
	{ "POST", "/echo", echo },
	{ "PUT", "/upload", upload },
	{ "GET", "/file", copy_file },
	{ "GET", "/wait", wait_then_reply },
	{ "GET", "/events", events },
	{ "GET", "/drip", drip },
	{ "GET", "/redirect", redirect },
	{ "GET", "/busy", busy },
	{ 0 },
};
static const struct http_route locked_routes[] = { { "POST", "/api/echo", echo }, { 0 } };
static const struct http_door locked_door = {
	.routes = locked_routes,
	.admit = require_key,
	.reply_error = reply_plainly,
	.prefix = "/api",
};

struct fixture *fixture_start(struct http_server_options options)
{
	struct fixture *fixture = g_new0(struct fixture, 1);
	assert_int_equal(pipe2(fixture->notes, O_CLOEXEC), 0);
	assert_int_equal(pipe2(fixture->release, O_CLOEXEC), 0);
	fixture->door = (struct http_door){ .routes = open_routes, .context = fixture };
	fixture->doors[0] = &fixture->door;
	fixture->doors[1] = &locked_door;

	options.listen = options.listen ?: "127.0.0.1:0";
	options.doors = fixture->doors;
	options.on_request = record;
	options.context = fixture;
	struct error error = { 0 };
	fixture->server = http_server_start(&options, &error);
	assert_string_equal(error.message, "");
	fixture->port = (int)strtol(strrchr(http_server_url(fixture->server), ':') + 1, NULL, 10);
	return fixture;
}

void fixture_free(struct fixture *fixture)
{
	http_server_stop(fixture->server, 0);
	close_pair(&fixture->notes);
	close_pair(&fixture->release);
	g_free(fixture);
}

char *fixture_make_certificate(void)
{
	char *pem = NULL;
	close(g_file_open_tmp(NULL, &pem, NULL));
	g_autofree char *command = g_strdup_printf(
		"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
		"-addext subjectAltName=IP:127.0.0.1 -keyout '%s' -out '%s'",
		pem, pem);
	g_autofree char *errors = NULL;
	assert_true(g_spawn_command_line_sync(command, NULL, &errors, NULL, NULL));
	return pem;
}

int fixture_set_up(void **state)
{
	static const char *const hosts[] = { "box.example", "*.preview.example", NULL };
	static const char *const origins[] = { "https://app.example", NULL };
	*state = fixture_start(
		(struct http_server_options){ .allowed_hosts = hosts, .allowed_origins = origins });
	return 0;
}

int fixture_tear_down(void **state)
{
	fixture_free(*state);
	return 0;
}

const char *fixture_url(struct fixture *fixture, const char *path)
{
	g_snprintf(fixture->url, sizeof(fixture->url), "%s%s", http_server_url(fixture->server), path);
	return fixture->url;
}

void fixture_release(struct fixture *fixture)
{
	assert_int_equal(write(fixture->release[1], "", 1), 1);
}

void fixture_await_note(struct fixture *fixture, const char *text)
{
	assert_contains(raw_read(fixture->notes[0], text), text);
}

int raw_connect(const struct fixture *fixture)
{
	struct sockaddr_in address = { AF_INET, htons(fixture->port), { htonl(INADDR_LOOPBACK) } };
	struct timeval timeout = { .tv_sec = 10 };
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	assert_int_equal(setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)), 0);
	assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	return fd;
}

void raw_send(int fd, const char *text)
{
	assert_int_equal(send(fd, text, strlen(text), MSG_NOSIGNAL), strlen(text));
}

const char *raw_read(int fd, const char *marker)
{
	static char text[8192];
	text[0] = '\0';
	for (size_t size = 0; size + 1 < sizeof(text) && !(marker && g_str_has_suffix(text, marker));) {
		assert_int_equal(poll(&(struct pollfd){ fd, POLLIN }, 1, 10000), 1);
		if (read(fd, text + size, 1) != 1)
			break;
		text[++size] = '\0';
	}
	return text;
}
