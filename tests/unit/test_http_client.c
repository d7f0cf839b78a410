/* The HTTP client, against the fixture's server. */
#include "http_fixture.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/resource.h>

#include "base/clock.h"

static void expect_reply(struct http_request request, int status, const char *part)
{
	cleanup_response struct http_response response = { 0 };
	struct error error = { 0 };
	int result = http_fetch(&request, &response, &error);
	assert_string_equal(result == 0 ? "" : error.message, "");
	assert_int_equal(response.status, status);
	assert_contains(response.body->str, part);
}

static struct error expect_failure(struct http_request request, enum error_kind kind, const char *part)
{
	cleanup_response struct http_response response = { 0 };
	struct error error = { 0 };
	assert_int_equal(http_fetch(&request, &response, &error), -1);
	assert_contains(error.message, part);
	assert_int_equal(error.kind, kind);
	return error;
}

static void headers_and_bodies_go_both_ways(void **state)
{
	const char *headers[] = { "X-Test: yes", NULL };
	expect_reply((struct http_request){ .url = fixture_url(*state, "/"), .headers = headers }, 200,
		     "\"yes\"");
	expect_reply((struct http_request){ .method = "HEAD", .url = fixture_url(*state, "/") }, 200, "");
	expect_reply((struct http_request){ .method = "POST", .url = fixture_url(*state, "/json") }, 200,
		     "{}");

	g_autoptr(GString) body = g_string_new(NULL);
	for (int i = 0; i < 100000; i++)
		g_string_append_printf(body, "%d%c", i, '\0');
	struct http_request request = {
		.method = "POST",
		.url = fixture_url(*state, "/echo"),
		.body = body->str,
		.body_size = (int64_t)body->len,
	};
	cleanup_response struct http_response response = { 0 };
	struct error error;
	assert_int_equal(http_fetch(&request, &response, &error), 0);
	assert_true(g_string_equal(response.body, body));
	assert_int_equal(g_ascii_strtoull(g_hash_table_lookup(response.headers, "content-length"), NULL, 10),
			 body->len);

	request.reply_limit_bytes = body->len - 1;
	expect_failure(request, ERROR_TOO_LARGE, "limit");
}

static void a_pipe_is_sent_chunked(void **state)
{
	scoped_pair int ends[2] = { -1, -1 };
	assert_int_equal(pipe(ends), 0);
	assert_int_equal(write(ends[1], "piped", 5), 5);
	close_fd(&ends[1]);
	struct http_request request = {
		.method = "POST",
		.url = fixture_url(*state, "/echo"),
		.body_fd = ends[0],
		.body_size = HTTP_SIZE_UNKNOWN,
	};
	expect_reply(request, 200, "piped");
	request.body_size = 1;
	expect_failure(request, ERROR_INVALID, "shorter");
}

static int count(void *total, const void *data G_GNUC_UNUSED, size_t size, struct error *error G_GNUC_UNUSED)
{
	*(size_t *)total += size;
	return 0;
}

static long peak_memory_kb(void)
{
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_maxrss;
}

static void a_gigabyte_moves_in_constant_memory(void **state)
{
	expect_reply((struct http_request){ .url = fixture_url(*state, "/") }, 200, "");
	long before_kb = peak_memory_kb();
	scoped_fd int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
	struct http_request up = { "PUT", fixture_url(*state, "/upload"), .body_fd = zeros,
				   .body_size = 1000000000 };
	expect_reply(up, 200, "1000000000");

	size_t total = 0;
	const char *url = fixture_url(*state, "/file?path=/dev/zero&size=1000000000");
	expect_reply((struct http_request){ .url = url, .sink = count, .context = &total }, 200, "");
	assert_int_equal(total, 1000000000);
	fixture_await_note(*state, "copied");
	assert_in_range(peak_memory_kb() - before_kb, 0, 20000);
}

static void a_reply_cut_short_is_an_error(void **state)
{
	struct http_request request = { .url = fixture_url(*state, "/file?path=/dev/null&size=5") };
	assert_int_equal(expect_failure(request, ERROR_UNAVAILABLE, "5 bytes").number, 0);
}

static int cancel_on_event(void *fd, const char *name G_GNUC_UNUSED, const char *data G_GNUC_UNUSED,
			   struct error *error G_GNUC_UNUSED)
{
	close_fd(fd);
	return 0;
}

static void deadline_and_cancel_end_a_request(void **state)
{
	struct http_request slow = { .url = fixture_url(*state, "/wait"),
				     .deadline_us = deadline_after_ms(100) };
	expect_failure(slow, ERROR_TIMEOUT, "timed out");

	struct fixture *other = fixture_start((struct http_server_options){ 0 });
	scoped_pair int cancel[2] = { -1, -1 };
	assert_int_equal(pipe(cancel), 0);
	struct http_request request = { .url = fixture_url(other, "/events"),
					.cancel_fd = cancel[0],
					.context = &cancel[1] };
	cleanup_response struct http_response response = { 0 };
	struct error error;
	fixture_release(other);
	assert_int_equal(http_fetch_events(&request, cancel_on_event, &response, &error), -1);
	assert_int_equal(error.kind, ERROR_CANCELLED);
	fixture_await_note(other, "hung up");
	fixture_free(other);
}

static int approve_one_port(void *port, const struct sockaddr *address, struct error *error)
{
	if (ntohs(((const struct sockaddr_in *)address)->sin_port) == *(int *)port)
		return 0;
	return fail(error, ERROR_DENIED, "not that port");
}

static void it_goes_only_where_it_is_told(void **state)
{
	struct fixture *fixture = *state, *other = fixture_start((struct http_server_options){ 0 });
	g_autofree char *elsewhere = g_strdup(fixture_url(other, "/items/elsewhere"));
	g_autofree char *path = g_strconcat("/redirect?to=", elsewhere, NULL);
	struct http_request request = { .url = fixture_url(fixture, path) };
	expect_reply(request, 302, "");
	request.approve = approve_one_port;
	request.context = &other->port;
	expect_failure(request, ERROR_DENIED, "not that port");
	fixture_free(other);
	assert_int_equal(
		expect_failure((struct http_request){ .url = elsewhere }, ERROR_UNAVAILABLE, "connect")
			.number,
		ENOTCONN);

	expect_failure((struct http_request){ .url = "file:///dev/null" }, ERROR_INVALID, "http://");
	const char *headers[] = { "A: b\r\nC: d", NULL };
	expect_failure((struct http_request){ .url = fixture_url(fixture, "/"), .headers = headers },
		       ERROR_INVALID, "one line");
}

static void the_environments_proxy_is_used_only_when_asked(void **state)
{
	struct fixture *proxy = fixture_start((struct http_server_options){ 0 });
	g_unsetenv("no_proxy");
	g_unsetenv("NO_PROXY");
	g_setenv("http_proxy", fixture_url(proxy, ""), TRUE);
	expect_reply((struct http_request){ .url = fixture_url(*state, "/") }, 200, "");
	expect_reply((struct http_request){ .url = fixture_url(*state, "/"), .proxy_from_environment = true },
		     400, "path");
	g_unsetenv("http_proxy");
	fixture_free(proxy);
}

static int collect(void *text, const char *name, const char *data, struct error *error G_GNUC_UNUSED)
{
	g_string_append_printf(text, "%s=%s;", name, data);
	return 0;
}

static void events_are_read_however_they_are_split(void **state)
{
	g_autofree char *text =
		g_uri_escape_string("\xEF\xBB\xBF"
				    "event:a\r\ndata: 1\r\ndata:  2\r\n\r\n: x\n\nid: 3\rdata\r\rdata: cut",
				    NULL, FALSE);
	g_autofree char *path = g_strconcat("/drip?text=", text, NULL);
	g_autoptr(GString) seen = g_string_new(NULL);
	struct http_request request = { .url = fixture_url(*state, path), .context = seen };
	cleanup_response struct http_response response = { 0 };
	struct error error;
	assert_int_equal(http_fetch_events(&request, collect, &response, &error), 0);
	assert_string_equal(seen->str, "a=1\n 2;message=;");

	request.reply_limit_bytes = 4;
	assert_int_equal(http_fetch_events(&request, collect, &response, &error), -1);
	assert_int_equal(error.kind, ERROR_TOO_LARGE);
}

static void tls_is_served_and_verified(void **state G_GNUC_UNUSED)
{
	g_autofree char *pem = fixture_make_certificate();
	struct fixture *fixture = fixture_start(
		(struct http_server_options){ .tls_certificate_file = pem, .tls_key_file = pem });

	expect_failure((struct http_request){ .url = fixture_url(fixture, "/") }, ERROR_UNAVAILABLE,
		       "certificate");
	expect_reply((struct http_request){ .url = fixture_url(fixture, "/drip?text=abc"), .ca_file = pem },
		     200, "abc");
	scoped_fd int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);
	struct http_request endless = { "POST", fixture_url(fixture, "/json"), .body_fd = zeros,
					.body_size = HTTP_SIZE_UNKNOWN, .ca_file = pem };
	expect_reply(endless, 413, "too_large");
	fixture_free(fixture);
	unlink(pem);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		served_test(a_gigabyte_moves_in_constant_memory),
		served_test(headers_and_bodies_go_both_ways),
		served_test(a_pipe_is_sent_chunked),
		served_test(a_reply_cut_short_is_an_error),
		served_test(deadline_and_cancel_end_a_request),
		served_test(it_goes_only_where_it_is_told),
		served_test(the_environments_proxy_is_used_only_when_asked),
		served_test(events_are_read_however_they_are_split),
		cmocka_unit_test(tls_is_served_and_verified),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
