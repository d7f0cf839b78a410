#include "http/client.h"

#include <curl/curl.h>
#include <poll.h>
#include <pthread.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "http/wire.h"

#define HEADER_LIMIT_BYTES ((size_t)256 * 1024)

struct http_session {
	CURLM *multi;
};

struct transfer {
	const struct http_request *request;
	struct http_response *response;
	CURL *easy;
	CURLM *multi;
	bool shares_multi; /* @multi belongs to the request's session */
	struct curl_slist *headers;
	int64_t body_sent;
	size_t header_bytes;
	struct error *error;
	bool failed;  /* a callback has set the error */
	bool refused; /* approve() has set the error */
	char detail[CURL_ERROR_SIZE];
};

static void transfer_clear(struct transfer *transfer)
{
	if (transfer->multi && transfer->easy)
		curl_multi_remove_handle(transfer->multi, transfer->easy);
	curl_easy_cleanup(transfer->easy);
	if (!transfer->shares_multi)
		curl_multi_cleanup(transfer->multi);
	curl_slist_free_all(transfer->headers);
}

struct http_session *http_session_new(void)
{
	return g_new0(struct http_session, 1);
}

void http_session_free(struct http_session *session)
{
	curl_multi_cleanup(session->multi);
	g_free(session);
}

void http_response_clear(struct http_response *response)
{
	if (response->headers)
		g_hash_table_unref(response->headers);
	if (response->body)
		g_string_free(response->body, TRUE);
	*response = (struct http_response){ 0 };
}

static int64_t deadline_of(const struct http_request *request)
{
	return request->deadline_us ?: NO_DEADLINE;
}

static int check_cancel_and_deadline(const struct http_request *request, struct error *error)
{
	struct pollfd cancel = { .fd = request->cancel_fd ?: -1, .events = POLLIN };
	if (poll(&cancel, 1, 0) > 0)
		return fail(error, ERROR_CANCELLED, "the HTTP request was cancelled");
	if (clock_now_us() >= deadline_of(request))
		return fail(error, ERROR_TIMEOUT, "the HTTP request timed out");
	return 0;
}

static ssize_t read_body_fd(const struct http_request *request, char *buffer, size_t capacity,
			    struct error *error)
{
	struct pollfd watch[] = { { .fd = request->body_fd, .events = POLLIN },
				  { .fd = request->cancel_fd ?: -1, .events = POLLIN } };
	while (check_cancel_and_deadline(request, error) == 0) {
		if (poll(watch, LENGTH(watch), deadline_poll_ms(deadline_of(request))) <= 0 ||
		    !watch[0].revents)
			continue;
		ssize_t size = read(request->body_fd, buffer, capacity);
		if (size == 0 && request->body_size != HTTP_SIZE_UNKNOWN)
			return fail(error, ERROR_INVALID, "the request body is shorter than its stated size");
		if (size >= 0)
			return size;
		if (errno != EAGAIN && errno != EINTR)
			return fail_errno(error, "read the request body");
	}
	return -1;
}

static size_t on_read(char *buffer, size_t unit, size_t count, void *argument)
{
	struct transfer *transfer = argument;
	const struct http_request *request = transfer->request;
	ssize_t size = (ssize_t)(unit * count);
	if (request->body_size != HTTP_SIZE_UNKNOWN)
		size = MIN(size, request->body_size - transfer->body_sent);
	if (size == 0)
		return 0;

	if (request->body)
		memcpy(buffer, (const char *)request->body + transfer->body_sent, size);
	else
		size = read_body_fd(request, buffer, size, transfer->error);
	if (size < 0) {
		transfer->failed = true;
		return CURL_READFUNC_ABORT;
	}
	transfer->body_sent += size;
	return size;
}

static void add_reply_header(GHashTable *headers, const char *line, size_t size)
{
	const char *colon = memchr(line, ':', size);
	if (!colon)
		return;
	char *name = g_ascii_strdown(line, colon - line);
	cleanup_free char *value = g_strndup(colon + 1, line + size - colon - 1);
	g_strstrip(value);
	const char *earlier = g_hash_table_lookup(headers, name);
	g_hash_table_insert(headers, name,
			    earlier ? g_strconcat(earlier, ", ", value, NULL) : g_strdup(value));
}

static size_t on_header(char *line, size_t unit, size_t count, void *argument)
{
	struct transfer *transfer = argument;
	size_t size = unit * count;
	transfer->header_bytes += size;
	if (transfer->header_bytes > HEADER_LIMIT_BYTES) {
		error_set(transfer->error, ERROR_TOO_LARGE, "the reply's headers are over %zu bytes",
			  HEADER_LIMIT_BYTES);
		transfer->failed = true;
		return 0;
	}

	/* A proxy's reply to CONNECT, and an interim reply, have headers of their own. */
	if (size > strlen("HTTP/") && memcmp(line, "HTTP/", strlen("HTTP/")) == 0)
		g_hash_table_remove_all(transfer->response->headers);
	else
		add_reply_header(transfer->response->headers, line, size);
	long status = 0;
	curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
	transfer->response->status = (int)status;
	return size;
}

static int store_or_sink_body(struct transfer *transfer, const char *data, size_t size)
{
	const struct http_request *request = transfer->request;
	struct http_response *response = transfer->response;
	if (request->sink && response->status / 100 == 2)
		return request->sink(request->context, data, size, transfer->error);

	size_t limit_bytes = request->reply_limit_bytes ?: HTTP_DEFAULT_REPLY_LIMIT_BYTES;
	if (response->body->len + size > limit_bytes)
		return fail(transfer->error, ERROR_TOO_LARGE, "the reply is over the limit of %zu bytes",
			    limit_bytes);
	g_string_append_len(response->body, data, (gssize)size);
	return 0;
}

static size_t on_write(char *data, size_t unit, size_t count, void *argument)
{
	struct transfer *transfer = argument;
	transfer->failed = transfer->failed || store_or_sink_body(transfer, data, unit * count) < 0;
	return transfer->failed ? 0 : unit * count;
}

static curl_socket_t on_open_socket(void *argument, curlsocktype purpose G_GNUC_UNUSED,
				    struct curl_sockaddr *address)
{
	struct transfer *transfer = argument;
	const struct http_request *request = transfer->request;
	if (request->approve && request->approve(request->context, &address->addr, transfer->error) < 0) {
		transfer->refused = true;
		return CURL_SOCKET_BAD;
	}
	return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

static int add_request_header(struct transfer *transfer, const char *line)
{
	if (strpbrk(line, "\r\n") || !strchr(line, ':'))
		return fail(transfer->error, ERROR_INVALID,
			    "request header '%.*s' is not one line of 'Name: value'",
			    (int)strcspn(line, ": \r\n"), line);
	struct curl_slist *longer = curl_slist_append(transfer->headers, line);
	if (!longer)
		return fail(transfer->error, ERROR_INTERNAL, "out of memory");
	transfer->headers = longer;
	return 0;
}

static int set_headers(struct transfer *transfer)
{
	for (const char *const *line = transfer->request->headers; line && *line; line++)
		if (add_request_header(transfer, *line) < 0)
			return -1;
	/* Without this, libcurl waits a second for a 100 Continue that many servers never send. */
	if (add_request_header(transfer, "Expect:") < 0)
		return -1;
	curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
	return 0;
}

static int set_method_and_body(struct transfer *transfer)
{
	const struct http_request *request = transfer->request;
	const char *method = request->method ?: "GET";
	if (!*method || method[strspn(method, G_CSET_A_2_Z "-")])
		return fail(transfer->error, ERROR_INVALID, "'%s' is not an HTTP method", method);
	if (request->body_size != 0 && (request->body ? request->body_size < 0 : !request->body_fd))
		return fail(transfer->error, ERROR_INVALID, "the request body and its size do not agree");

	CURL *easy = transfer->easy;
	curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
	if (g_str_equal(method, "HEAD")) {
		curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
	} else if (request->body_size != 0 || !g_str_equal(method, "GET")) {
		curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
		curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->body_size);
	}
	return 0;
}

/* libcurl has a file and a folder of certificates, each with the system's as its default. */
static bool trust_only(CURL *easy, const char *path)
{
	bool is_folder = g_file_test(path, G_FILE_TEST_IS_DIR);
	return curl_easy_setopt(easy, CURLOPT_CAINFO, is_folder ? NULL : path) == CURLE_OK &&
	       curl_easy_setopt(easy, CURLOPT_CAPATH, is_folder ? path : NULL) == CURLE_OK;
}

static int set_destination(struct transfer *transfer)
{
	const struct http_request *request = transfer->request;
	const char *scheme = g_uri_peek_scheme(request->url);
	if (!scheme || (!g_str_equal(scheme, "http") && !g_str_equal(scheme, "https")))
		return fail(transfer->error, ERROR_INVALID, "the URL must begin with http:// or https://");

	CURL *easy = transfer->easy;
	if (curl_easy_setopt(easy, CURLOPT_URL, request->url) ||
	    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https") ||
	    curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, request->decompress ? "" : NULL) ||
	    curl_easy_setopt(easy, CURLOPT_PROXY, request->proxy_from_environment ? NULL : "") ||
	    (request->ca_file && !trust_only(easy, request->ca_file)))
		return fail(transfer->error, ERROR_INTERNAL, "libcurl refused an option");
	return 0;
}

static void set_callbacks(struct transfer *transfer)
{
	CURL *easy = transfer->easy;
	curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_read);
	curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
	curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
	curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
	curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_write);
	curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
	curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, on_open_socket);
	curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, transfer);
	curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->detail);
	curl_easy_setopt(easy, CURLOPT_USERAGENT, "sandlot/" SANDLOT_VERSION);
	curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
	/* Otherwise giving up waits for a name lookup that is still under way. */
	curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
}

static int check_result(struct transfer *transfer, CURLcode code)
{
	if (transfer->failed || (transfer->refused && code == CURLE_COULDNT_CONNECT))
		return -1;
	if (code == CURLE_OK)
		return 0;

	/* The scheme has been checked, so CURLE_UNSUPPORTED_PROTOCOL means a reply that is not HTTP. */
	bool our_fault = code == CURLE_URL_MALFORMAT;
	/* libcurl quotes the whole URL of a proxy that it cannot use, password and all. */
	const char *detail = strchr(transfer->detail, '@')
				     ? "the proxy's URL is malformed, or of an unknown kind"
				     : transfer->detail;
	error_set(transfer->error, our_fault ? ERROR_INVALID : ERROR_UNAVAILABLE,
		  "the HTTP request failed: %s", detail[0] ? detail : curl_easy_strerror(code));
	long sent_bytes = 0;
	if (curl_easy_getinfo(transfer->easy, CURLINFO_REQUEST_SIZE, &sent_bytes) == CURLE_OK &&
	    sent_bytes == 0)
		transfer->error->number = ENOTCONN;
	return -1;
}

static int perform(struct transfer *transfer)
{
	const struct http_request *request = transfer->request;
	CURLMcode code = curl_multi_add_handle(transfer->multi, transfer->easy);
	while (code == CURLM_OK) {
		if (check_cancel_and_deadline(request, transfer->error) < 0)
			return -1;
		int count = 0;
		code = curl_multi_perform(transfer->multi, &count);
		const CURLMsg *done = curl_multi_info_read(transfer->multi, &count);
		if (done)
			return check_result(transfer, done->data.result);

		struct curl_waitfd cancel = { .fd = request->cancel_fd, .events = CURL_WAIT_POLLIN };
		int timeout_ms = deadline_poll_ms(deadline_of(request));
		if (code == CURLM_OK)
			code = curl_multi_poll(transfer->multi, &cancel, request->cancel_fd > 0,
					       timeout_ms < 0 ? INT_MAX : timeout_ms, NULL);
	}
	return fail(transfer->error, ERROR_INTERNAL, "libcurl: %s", curl_multi_strerror(code));
}

static void initialise_libcurl(void)
{
	curl_global_init(CURL_GLOBAL_DEFAULT);
}

static int transfer_prepare(struct transfer *transfer)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, initialise_libcurl);

	transfer->easy = curl_easy_init();
	struct http_session *session = transfer->request->session;
	transfer->shares_multi = session != NULL;
	transfer->multi = session && session->multi ? session->multi : curl_multi_init();
	if (session)
		session->multi = transfer->multi;
	if (!transfer->easy || !transfer->multi)
		return fail(transfer->error, ERROR_INTERNAL, "libcurl did not start");
	set_callbacks(transfer);
	return set_destination(transfer);
}

int http_fetch(const struct http_request *request, struct http_response *response, struct error *error)
{
	http_response_clear(response);
	response->headers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	response->body = g_string_new(NULL);

	cleanup_with(transfer_clear) struct transfer transfer = {
		.request = request,
		.response = response,
		.error = error,
	};
	if (transfer_prepare(&transfer) < 0 || set_method_and_body(&transfer) < 0 ||
	    set_headers(&transfer) < 0)
		return -1;
	return perform(&transfer);
}

static ssize_t wire_receive(void *context, char *buffer, size_t capacity)
{
	size_t size = 0;
	CURLcode code = curl_easy_recv(((struct transfer *)context)->easy, buffer, capacity, &size);
	return code == CURLE_AGAIN ? 0 : (code == CURLE_OK && size > 0 ? (ssize_t)size : -1);
}

static ssize_t wire_send(void *context, const char *data, size_t size)
{
	CURLcode code = curl_easy_send(((struct transfer *)context)->easy, data, size, &size);
	return code == CURLE_AGAIN ? 0 : (code == CURLE_OK ? (ssize_t)size : -1);
}

static void wire_close(void *transfer)
{
	transfer_clear(transfer);
	g_free(transfer);
}

static int connect_only(struct transfer *transfer, int *fd)
{
	if (transfer_prepare(transfer) < 0)
		return -1;
	curl_easy_setopt(transfer->easy, CURLOPT_CONNECT_ONLY, 1L);
	curl_easy_setopt(transfer->easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(transfer->easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
	curl_easy_setopt(transfer->easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	if (perform(transfer) < 0)
		return -1;
	if (curl_easy_getinfo(transfer->easy, CURLINFO_ACTIVESOCKET, fd) != CURLE_OK || *fd < 0)
		return fail(transfer->error, ERROR_UNAVAILABLE, "the connection was closed at once");
	return 0;
}

int wire_connect(const struct http_request *request, struct wire *wire, struct error *error)
{
	struct transfer *transfer = g_new0(struct transfer, 1);
	*transfer = (struct transfer){ .request = request, .error = error };
	int fd = -1;
	if (connect_only(transfer, &fd) < 0) {
		wire_close(transfer);
		return -1;
	}
	*wire = (struct wire){ fd, transfer, wire_receive, wire_send, wire_close };
	return 0;
}
