/* A real server on loopback with a route for each ability, and raw sockets to talk to it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* cmocka and base/error.h both claim this name. */
#undef fail

#include "base/cleanup.h"
#include "http/client.h"
#include "http/server.h"

/* A macro of this name would rewrite the attribute inside g_autofree. */
#undef cleanup
#define scoped_fd __attribute__((cleanup(close_fd)))
#define scoped_pair __attribute__((cleanup(close_pair)))

#define BODY_LIMIT_BYTES 1000

#define assert_contains(text, part)                                                                          \
	do {                                                                                                 \
		if (!strstr((text), (part)))                                                                 \
			assert_string_equal((text), (part));                                                 \
	} while (0)

struct fixture {
	struct http_server *server;
	struct http_door door;
	const struct http_door *doors[3];
	int port;
	int notes[2];   /* a pipe: handlers and on_request() write a line for each thing they do */
	int release[2]; /* a byte here lets a waiting handler go on */
	char url[256];
};

/* Fills in the doors and on_request(), and loopback if no address is given. */
struct fixture *fixture_start(struct http_server_options options);
void fixture_free(struct fixture *fixture);

/* The path of a new file with a key and a certificate for 127.0.0.1. */
char *fixture_make_certificate(void);

int fixture_set_up(void **state);
int fixture_tear_down(void **state);
#define served_test(test) cmocka_unit_test_setup_teardown(test, fixture_set_up, fixture_tear_down)

/* Valid until the next call. */
const char *fixture_url(struct fixture *fixture, const char *path);
void fixture_release(struct fixture *fixture);
void fixture_await_note(struct fixture *fixture, const char *text);

/* Reads and writes give up after ten seconds. */
int raw_connect(const struct fixture *fixture);
void raw_send(int fd, const char *text);

/* Reads up to and including @marker, or for NULL until the peer closes. Valid until the next call. */
const char *raw_read(int fd, const char *marker);
