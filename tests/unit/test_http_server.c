/* The HTTP server, through raw sockets: routing, framing, streams, timeouts, limits and stopping. */
#include "http_fixture.h"

#include <microhttpd.h>
#include <poll.h>
#include <pthread.h>

#define HEAD " HTTP/1.1\r\nHost: localhost\r\n"
#define END "Connection: close\r\n\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
/* libmicrohttpd 1.0 refuses more requests itself, in its own words, before our code sees them. */
#define BEFORE_MHD_1(ours, its_own) (MHD_VERSION < 0x01000000 ? (ours) : (its_own))
#define NEST8 "[[[[[[[["

static const struct {
	const char *request, *status, *part;
} cases[] = {
	{ "GET /" HEAD END, "200", "[null,null,null]" },
	{ "GET /items/a%2Fb+c?q=x+y%26&q=2" HEAD "X-TEST: v \r\n" END, "200", "[\"a/b+c\",\"x y&\",\"v\"]" },
	{ "GET /items/7/?q" HEAD END, "200", "[\"7\",\"\",null]" },
	{ "GET /tree/a/b" HEAD END, "200", "[\"a/b\"," },
	{ "HEAD /items/7" HEAD END, "200", "Content-Length: 15" },
	{ "HEAD /events" HEAD END, "200", "text/event-stream" },
	{ "GET /drip?text=abc HTTP/1.0\r\n\r\n", "200", "\r\n\r\nabc" },
	{ "GET /items%2F7" HEAD END, "404", "not_found" },
	{ "GET /items/" HEAD END, "404", "no route for GET /items/" },
	{ "DELETE /items/7" HEAD END, "405", "Allow: GET, POST" },
	{ "GET /items/a%00b" HEAD END, "400", BEFORE_MHD_1("malformed escape", "") },
	{ "GET /items/a%2" HEAD END, "400", BEFORE_MHD_1("malformed escape", "") },
	{ "GET /?q=%zz" HEAD END, "400", "parameter 'q'" },
	{ "GET /?q=%00" HEAD END, "400", "parameter 'q'" },
	{ "OPTIONS *" HEAD END, "400", "must be a path" },
	{ "GET /busy" HEAD END, "429", "Retry-After: 1" },
	{ "GET /busy" HEAD END, "429", "{\"error\":{\"code\":\"busy\",\"message\":\"full ?\"}}" },
	{ "GET /redirect?to=/%0D%0AX:1" HEAD END, "400", "forbidden character" },
	{ "GET /api/nothing" HEAD END, "404", "\r\n\r\nno route" },
	{ "GET /apiary" HEAD END, "404", "{\"error\"" },
	{ "POST /api/echo" HEAD "Expect: 100-continue\r\nContent-Length: 5\r\n\r\n", "401",
	  "\r\n\r\nno key" },
	{ "POST /api/echo" HEAD "Authorization: k\r\nContent-Length: 2\r\n" END "hi", "200", "\r\n\r\nhi" },
	{ "POST /json" HEAD "Content-Length: 9999999999\r\n\r\n", "413", "limit of 1000 bytes" },
	{ "POST /echo" HEAD "Content-Length: 0\r\nContent-Length: 2\r\n\r\nhi", "400",
	  BEFORE_MHD_1("only one", "Content-Length") },
	{ "POST /echo" HEAD "Content-Length: 5\r\n" CHUNKED "0\r\n\r\n", "400",
	  BEFORE_MHD_1("only one", "Content-Length") },
	{ "POST /echo" HEAD "Transfer-Encoding: gzip\r\n\r\n", BEFORE_MHD_1("400", ""),
	  BEFORE_MHD_1("chunked", "Transfer-Encoding") },
	{ "POST /echo" HEAD "Content-Length : 2\r\n\r\nhi", "400", "" },
	{ "POST /echo" HEAD "Content-Length: 0\r\n 2\r\n" END "hi", "400", "" },
	{ "POST /echo" HEAD "Content-Length: -2\r\n\r\nhi", "400", "" },
	{ "PUT /upload" HEAD CHUNKED "1\r\na\r\nzz\r\n", "400", "" },
	{ "GET / HTTP/1.1\r\n" END, "400", "Host" },
	{ "GET /" HEAD "Host: localhost\r\n" END, "400", "Host" },
	{ "GET / HTTP/1.1\r\nHost: localhost:1@evil.example\r\n" END, "400", "Host" },
	{ "GET / HTTP/1.1\r\nHost: evil.example\r\n" END, "403", "evil.example" },
	{ "GET / HTTP/1.1\r\nHost: 127.0.0.1.evil.example\r\n" END, "403", "allowed hosts" },
	{ "GET / HTTP/1.1\r\nHost: xpreview.example\r\n" END, "403", "allowed hosts" },
	{ "GET / HTTP/1.1\r\nHost: a.preview.example:80\r\n" END, "200", "" },
	{ "GET / HTTP/1.1\r\nHost: BOX.example.\r\n" END, "200", "" },
	{ "GET / HTTP/1.1\r\nHost: [::1]:80\r\n" END, "200", "" },
	{ "GET /" HEAD "Origin: http://localhost\r\n" END, "200", "" },
	{ "GET /" HEAD "Origin: https://app.example\r\n" END, "200", "" },
	{ "GET /" HEAD "Origin: http://localhost:10000\r\n" END, "403", "allowed origins" },
	{ "GET /" HEAD "Origin: null\r\n" END, "403", "allowed origins" },
};

static void check(struct fixture *fixture, const char *request, const char *status, const char *part)
{
	scoped_fd int fd = raw_connect(fixture);
	raw_send(fd, request);
	g_autofree char *both = g_strconcat(request, " => ", raw_read(fd, NULL), NULL);
	g_autofree char *line = g_strconcat("HTTP/1.1 ", status, NULL);
	assert_contains(both, line);
	assert_contains(strstr(both, " => "), part);
}

static void requests_get_the_right_answers(void **state)
{
	for (size_t i = 0; i < LENGTH(cases); i++)
		check(*state, cases[i].request, cases[i].status, cases[i].part);
}

static void raw_nul_in_the_target_is_refused(void **state)
{
	static const char request[] = "GET /items/a\0b" HEAD END;
	scoped_fd int fd = raw_connect(*state);
	assert_int_equal(write(fd, request, sizeof(request) - 1), sizeof(request) - 1);
	/* libmicrohttpd 1.0 hangs up without a word. */
	const char *reply = raw_read(fd, NULL);
	assert_true(g_str_has_prefix(reply, "HTTP/1.1 400") || BEFORE_MHD_1(false, !reply[0]));
}

static void nothing_follows_the_headers_of_a_reply_to_head(void **state)
{
	scoped_fd int fd = raw_connect(*state);
	raw_send(fd, "HEAD /drip?text=abc" HEAD END);
	assert_contains(raw_read(fd, "\r\n\r\n"), "HTTP/1.1 200");
	assert_string_equal(raw_read(fd, NULL), "");
}

static void json_bodies_are_checked(void **state)
{
	static const char *const bodies[][3] = {
		{ "", "200", "{}" },
		{ "\xEF\xBB\xBF{\"a\":\"\\u0000\"}\r\n", "200", "{\"a\":\"\\u0000\"}" },
		{ "{\"a\":1,\n\"a\":2}", "400", "line 2, column 3: duplicate" },
		{ "[\"\xff\"]", "400", "line 1" },
		{ "[" NEST8 NEST8 NEST8 NEST8 NEST8 NEST8 NEST8 NEST8, "400", "byte 65: nested" },
		{ "[\"\\\"" NEST8 NEST8 NEST8 NEST8 NEST8 NEST8 NEST8 NEST8 "\"]", "200", NEST8 },
	};
	for (size_t i = 0; i < LENGTH(bodies); i++) {
		g_autofree char *request =
			g_strdup_printf("POST /json" HEAD "Content-Length: %zu\r\n" END "%s",
					strlen(bodies[i][0]), bodies[i][0]);
		check(*state, request, bodies[i][1], bodies[i][2]);
	}
}

static void an_oversized_body_is_refused_before_it_ends(void **state)
{
	check(*state, "POST /json" HEAD "Content-Length: 1001\r\n\r\n", "413", "too_large");
	g_autofree char *filler = g_strnfill(BODY_LIMIT_BYTES + 1, ' ');
	g_autofree char *request =
		g_strdup_printf("POST /json" HEAD CHUNKED "%zx\r\n%s\r\n", strlen(filler), filler);
	check(*state, request, "413", "too_large");
}

static void a_client_that_writes_before_reading_still_gets_its_refusal(void **state)
{
	g_autofree char *filler = g_strnfill(20000000, ' ');
	g_autofree char *request =
		g_strconcat("POST /json" HEAD "Content-Length: 20000000\r\n\r\n", filler, NULL);
	scoped_fd int fd = raw_connect(*state);
	raw_send(fd, request);
	assert_contains(raw_read(fd, NULL), "HTTP/1.1 413");
}

static void one_connection_serves_every_kind_of_request(void **state)
{
	scoped_fd int fd = raw_connect(*state);
	raw_send(fd, "POST /items/unread" HEAD "Content-Length: 2\r\n\r\n{}"
		     "GET /nothing" HEAD "\r\n"
		     "POST /json" HEAD CHUNKED "2\r\n[4\r\n2\r\n2]\r\n0\r\n\r\n"
		     "GET /drip?text=z" HEAD "\r\n"
		     "GET /file?path=/dev/zero&size=0" HEAD "\r\n"
		     "GET /items/last?q=secret" HEAD END);
	const char *parts[] = { "\"unread\"",          "not_found", "[42]",
				"1\r\nz\r\n0\r\n\r\n", "Length: 0", "\"last\"" };
	for (size_t i = 0; i < LENGTH(parts); i++)
		assert_contains(raw_read(fd, parts[i]), parts[i]);
	fixture_await_note(*state, "POST /items/{id} 200\nGET  404\nPOST /json 200\nGET /drip 200\ncopied\n"
				   "GET /file 200\nGET /items/{id} 200\n");
}

static void an_aborted_upload_is_not_a_finished_one(void **state)
{
	const char *requests[] = { "PUT /upload" HEAD "Content-Length: 9\r\n\r\nabc",
				   "PUT /upload" HEAD CHUNKED "3\r\nabc\r\n" };
	for (size_t i = 0; i < LENGTH(requests); i++) {
		int fd = raw_connect(*state);
		raw_send(fd, requests[i]);
		fixture_await_note(*state, "uploading");
		close(fd);
		fixture_await_note(*state, "upload aborted\nPUT /upload 499");
	}
}

static void streams_arrive_as_they_are_written(void **state)
{
	const char *requests[] = { "GET /events" HEAD END, "GET /events?abort" HEAD "\r\n" };
	const char *endings[] = { "\r\n0\r\n\r\n", "\r\n" };
	for (size_t i = 0; i < LENGTH(requests); i++) {
		scoped_fd int fd = raw_connect(*state);
		raw_send(fd, requests[i]);
		assert_contains(raw_read(fd, "\r\n\r\n"), "text/event-stream");
		fixture_release(*state);
		assert_contains(raw_read(fd, "\n\n"), "event: out\ndata: one\ndata: two\n\n");
		fixture_release(*state);
		raw_read(fd, "data: last\n\n");
		assert_string_equal(raw_read(fd, NULL), endings[i]);
	}
}

static void a_handler_notices_a_hang_up(void **state)
{
	const char *requests[][3] = {
		{ "GET /wait" HEAD "\r\n", "waiting", "hung up" },
		{ "GET /events" HEAD "\r\n", "waiting", "hung up" },
		{ "GET /file?path=/dev/zero&size=-1" HEAD "\r\n", "", "copy failed" },
	};
	for (size_t i = 0; i < LENGTH(requests); i++) {
		int fd = raw_connect(*state);
		raw_send(fd, requests[i][0]);
		if (*requests[i][1])
			fixture_await_note(*state, requests[i][1]);
		else
			raw_read(fd, "\r\n\r\n");
		close(fd);
		fixture_await_note(*state, requests[i][2]);
	}
}

static void timeouts_cut_slow_clients_but_not_quiet_handlers(void **state G_GNUC_UNUSED)
{
	struct fixture *fixture =
		fixture_start((struct http_server_options){ .idle_timeout_s = 1, .stall_timeout_s = 1 });
	scoped_fd int quiet = raw_connect(fixture), stream = raw_connect(fixture),
		      idle = raw_connect(fixture);
	scoped_fd int writer = raw_connect(fixture);
	raw_send(quiet, "GET /wait" HEAD END);
	raw_send(stream, "GET /events" HEAD END);
	raw_send(writer, "PUT /upload" HEAD "Content-Length: 9\r\n\r\nabc");
	fixture_await_note(fixture, "upload aborted");
	scoped_fd int reader = raw_connect(fixture);
	raw_send(reader, "GET /file?path=/dev/zero&size=-1" HEAD "\r\n");
	fixture_await_note(fixture, "copy failed");
	assert_string_equal(raw_read(idle, NULL), "");

	scoped_fd int trickle = raw_connect(fixture);
	raw_send(trickle, "GET /");
	int sent = 0;
	while (sent < 100 && poll(&(struct pollfd){ trickle, POLLIN }, 1, 100) == 0)
		sent += (int)send(trickle, "a", 1, MSG_NOSIGNAL);
	assert_in_range(sent, 1, 99);

	for (int i = 0; i < 3; i++)
		fixture_release(fixture);
	assert_contains(raw_read(quiet, NULL), "done");
	assert_contains(raw_read(stream, NULL), "data: last\n\n\r\n0\r\n\r\n");
	fixture_free(fixture);
}

static void a_whole_reply_may_be_read_slowly_but_not_left_unread(void **state G_GNUC_UNUSED)
{
	enum {
		REPLY_BYTES = 48 << 20,
		PIECE_BYTES = 1 << 20
	};
	struct fixture *fixture = fixture_start((struct http_server_options){ .stall_timeout_s = 2 });
	g_autofree char *filler = g_strnfill(REPLY_BYTES, ' ');
	g_autofree char *head = g_strdup_printf("POST /echo" HEAD "Content-Length: %d\r\n" END, REPLY_BYTES);
	scoped_fd int deaf = raw_connect(fixture), slow = raw_connect(fixture);
	raw_send(deaf, head);
	raw_send(deaf, filler);
	raw_send(slow, head);
	raw_send(slow, filler);
	raw_read(slow, "\r\n\r\n");
	for (int left = REPLY_BYTES; left > 0; left -= PIECE_BYTES) {
		assert_int_equal(recv(slow, filler, PIECE_BYTES, MSG_WAITALL), PIECE_BYTES);
		g_usleep(70000);
	}
	fixture_await_note(fixture, "POST /echo 200\nPOST /echo 200\n");
	assert_in_range(recv(deaf, filler, REPLY_BYTES, MSG_WAITALL), 1, REPLY_BYTES - 1);
	fixture_free(fixture);
}

static void connections_past_the_limit_get_429(void **state G_GNUC_UNUSED)
{
	struct fixture *fixture = fixture_start((struct http_server_options){ .max_connections = 1 });
	int first = raw_connect(fixture);
	check(fixture, "GET /" HEAD "\r\n", "429", "Retry-After");
	close(first);

	bool admitted = false;
	for (int tries = 0; tries < 500 && !admitted; tries++) {
		g_usleep(10000);
		scoped_fd int fd = raw_connect(fixture);
		raw_send(fd, "GET /" HEAD END);
		admitted = strstr(raw_read(fd, NULL), "200 OK");
	}
	assert_true(admitted);
	fixture_free(fixture);
}

static void *stop_with_long_grace(void *server)
{
	http_server_stop(server, 60000);
	return NULL;
}

static void stopping_lets_requests_finish(void **state)
{
	struct fixture *fixture = *state;
	scoped_fd int busy = raw_connect(fixture), late = raw_connect(fixture);
	raw_send(late, "GET /" HEAD "\r\n");
	raw_read(late, "null]");
	raw_send(busy, "GET /wait" HEAD "\r\n");
	fixture_await_note(fixture, "waiting");

	pthread_t stopper;
	assert_int_equal(
		pthread_create(&stopper, NULL, stop_with_long_grace, g_steal_pointer(&fixture->server)), 0);
	do {
		g_usleep(20000);
		raw_send(late, "GET /" HEAD "\r\n");
	} while (!strstr(raw_read(late, "null]"), "the server is stopping"));
	fixture_release(fixture);
	assert_contains(raw_read(busy, NULL), "done");
	pthread_join(stopper, NULL);
}

static void stopping_hangs_up_on_the_rest(void **state)
{
	struct fixture *fixture = *state;
	scoped_fd int waiter = raw_connect(fixture), uploader = raw_connect(fixture);
	raw_send(waiter, "GET /wait" HEAD "\r\n");
	fixture_await_note(fixture, "waiting");
	raw_send(uploader, "PUT /upload" HEAD CHUNKED);
	fixture_await_note(fixture, "uploading");

	http_server_stop(g_steal_pointer(&fixture->server), 50);
	close_fd(&fixture->notes[1]);
	const char *notes = raw_read(fixture->notes[0], NULL);
	assert_contains(notes, "hung up");
	assert_contains(notes, "upload aborted");
}

static void bad_settings_are_named(void **state)
{
	const char *taken = fixture_url(*state, "") + strlen("http://");
	const struct {
		struct http_server_options options;
		const char *part;
	} settings[] = {
		{ { .listen = "7420" }, "HOST:PORT" },
		{ { .listen = "::1:0" }, "HOST:PORT" },
		{ { .listen = "127.0.0.1:65536" }, "HOST:PORT" },
		{ { .listen = taken }, "in use" },
		{ { .listen = "127.0.0.1:0", .tls_key_file = "/dev/null" }, "both" },
		{ { .listen = "127.0.0.1:0",
		    .tls_key_file = "/dev/null",
		    .tls_certificate_file = "/dev/null" },
		  "PEM" },
	};
	for (size_t i = 0; i < LENGTH(settings); i++) {
		struct error error;
		assert_null(http_server_start(&settings[i].options, &error));
		assert_contains(error.message, settings[i].part);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		served_test(requests_get_the_right_answers),
		served_test(raw_nul_in_the_target_is_refused),
		served_test(nothing_follows_the_headers_of_a_reply_to_head),
		served_test(json_bodies_are_checked),
		served_test(an_oversized_body_is_refused_before_it_ends),
		served_test(a_client_that_writes_before_reading_still_gets_its_refusal),
		served_test(one_connection_serves_every_kind_of_request),
		served_test(an_aborted_upload_is_not_a_finished_one),
		served_test(streams_arrive_as_they_are_written),
		served_test(a_handler_notices_a_hang_up),
		cmocka_unit_test(timeouts_cut_slow_clients_but_not_quiet_handlers),
		cmocka_unit_test(a_whole_reply_may_be_read_slowly_but_not_left_unread),
		cmocka_unit_test(connections_past_the_limit_get_429),
		served_test(stopping_lets_requests_finish),
		served_test(stopping_hangs_up_on_the_rest),
		served_test(bad_settings_are_named),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
