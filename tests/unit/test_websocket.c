/* WebSockets: our client against our server, with and without TLS. */
#include "base/clock.h"
#include "http/websocket.h"
#include "http_fixture.h"

#define LIMIT_BYTES ((size_t)4 << 20)

static int echo(struct http_call *call, struct error *error)
{
	cleanup_websocket struct websocket *socket = websocket_accept(call, "chat", LIMIT_BYTES, error);
	if (!socket)
		return -1;
	http_forgo_grace(call);
	struct websocket_message message;
	while (websocket_receive(socket, &message, -1, NO_DEADLINE, error) > 0) {
		if (g_str_equal(message.data, "bye"))
			websocket_close(socket, 4008, "as asked");
		else if (message.is_text)
			websocket_send_text(socket, message.data, message.size, error);
		else
			websocket_send_binary(socket, message.data, message.size, error);
	}
	return 0;
}

static struct http_server *start(const char *pem)
{
	static const struct http_route routes[] = { { "GET", "/echo", echo }, { 0 } };
	static const struct http_door door = { .routes = routes }, *const doors[] = { &door, NULL };
	struct http_server_options options = { "127.0.0.1:0", doors, .tls_certificate_file = pem,
					       .tls_key_file = pem };
	struct error error;
	struct http_server *server = http_server_start(&options, &error);
	assert_non_null(server);
	return server;
}

static struct websocket *connect_to(struct http_server *server, const char *path, const char *pem,
				    int expected_status)
{
	g_autofree char *url = g_strconcat(http_server_url(server), path, NULL);
	struct error error;
	int status;
	struct websocket *socket =
		websocket_connect(&(struct http_request){ .url = url, .ca_file = pem }, &status, &error);
	assert_int_equal(status, expected_status);
	return socket;
}

static void exchange_messages(const char *pem)
{
	struct http_server *server = start(pem);
	assert_null(connect_to(server, "/absent", pem, 404));
	cleanup_websocket struct websocket *socket = connect_to(server, "/echo?a=b", pem, 101);
	struct websocket_message message;
	struct error error;
	assert_int_equal(websocket_receive(socket, &message, -1, 0, &error), 0);

	g_autofree char *large = g_strnfill(LIMIT_BYTES, '\xff');
	assert_int_equal(websocket_send_json(socket, json_string("日"), &error), 0);
	assert_int_equal(websocket_send_binary(socket, large, LIMIT_BYTES, &error), 0);
	assert_int_equal(websocket_receive(socket, &message, -1, NO_DEADLINE, &error), 1);
	assert_true(message.is_text);
	assert_string_equal(message.data, "\"日\"");
	assert_int_equal(websocket_receive(socket, &message, -1, NO_DEADLINE, &error), 1);
	assert_true(!message.is_text && g_str_equal(message.data, large));

	assert_int_equal(websocket_send_text(socket, "bye", 3, &error), 0);
	assert_int_equal(websocket_receive(socket, &message, -1, NO_DEADLINE, &error), -1);
	assert_int_equal(websocket_close_code(socket), 4008);

	cleanup_websocket struct websocket *idle = connect_to(server, "/echo", pem, 101);
	http_server_stop(server, G_MAXINT);
	assert_int_equal(websocket_receive(idle, &message, -1, NO_DEADLINE, &error), -1);
}

static void messages_and_closes_go_both_ways(void **state G_GNUC_UNUSED)
{
	exchange_messages(NULL);
}

static void messages_and_closes_go_both_ways_over_tls(void **state G_GNUC_UNUSED)
{
	g_autofree char *pem = fixture_make_certificate();
	exchange_messages(pem);
	unlink(pem);
}

static void broken_text_closes_the_socket(void **state G_GNUC_UNUSED)
{
	struct http_server *server = start(NULL);
	cleanup_websocket struct websocket *socket = connect_to(server, "/echo", NULL, 101);
	struct websocket_message message;
	struct error error;
	assert_int_equal(websocket_send_text(socket, "\xff", 1, &error), 0);
	assert_int_equal(websocket_receive(socket, &message, -1, NO_DEADLINE, &error), -1);
	assert_int_equal(websocket_close_code(socket), 1007);
	http_server_stop(server, 0);
}

static void the_close_frame_carries_the_reason(void **state G_GNUC_UNUSED)
{
	struct fixture fixture = { .server = start(NULL) };
	fixture.port = (int)strtol(strrchr(http_server_url(fixture.server), ':') + 1, NULL, 10);
	scoped_fd int fd = raw_connect(&fixture);
	raw_send(fd, "GET /echo HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
		     "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n");
	assert_contains(raw_read(fd, "\r\n\r\n"), "HTTP/1.1 101");
	/* The text "bye", under a mask of spaces, which flips each letter's case. */
	raw_send(fd, "\x81\x83    BYE");
	/* A close frame of 10 bytes: the code 4008, then the reason. */
	assert_string_equal(raw_read(fd, "asked"), "\x88\x0a\x0f\xa8"
						   "as asked");
	http_server_stop(fixture.server, 0);
}

int main(void)
{
	signal(SIGPIPE, SIG_IGN);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(messages_and_closes_go_both_ways),
		cmocka_unit_test(messages_and_closes_go_both_ways_over_tls),
		cmocka_unit_test(broken_text_closes_the_socket),
		cmocka_unit_test(the_close_frame_carries_the_reason),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
