#include "cli/client/rest_client.h"

#include <netinet/in.h>
#include <string.h>

#include "base/cleanup.h"
#include "cli/common/setup.h"
#include "server/keys.h"

enum {
	REPLY_LIMIT_BYTES = 256 << 20,
	STATUS_UNAUTHORIZED = 401,
};

static char *read_local_key(struct rest_client *client, const struct options *options, struct error *error)
{
	g_autofree char *state_dir = server_state_dir(options);
	client->key_path = g_build_filename(state_dir, FIRST_KEY_FILE, NULL);
	char *key = NULL;
	g_autoptr(GError) failure = NULL;
	if (!g_file_get_contents(client->key_path, &key, NULL, &failure))
		error_set(error, ERROR_DENIED,
			  "no API key: set SANDLOT_API_KEY, or start a server with `sandlot server` (%s)",
			  failure->message);
	return key;
}

int rest_client_open(struct rest_client *client, const struct options *options, struct error *error)
{
	client->url = g_strstrip(g_strdup(option_value(options, OPTION_URL) ?: "http://127.0.0.1:7420"));
	client->ca_file = option_value(options, OPTION_CA_CERT);
	const char *scheme = g_uri_peek_scheme(client->url);
	if (g_strcmp0(scheme, "http") != 0 && g_strcmp0(scheme, "https") != 0) {
		error_set(error, ERROR_INVALID, "expected an address such as http://127.0.0.1:7420");
		return option_blame(options, OPTION_URL, client->url, error);
	}
	while (g_str_has_suffix(client->url, "/"))
		client->url[strlen(client->url) - 1] = '\0';

	const char *given = getenv("SANDLOT_API_KEY");
	g_autofree char *key = given && given[0] ? g_strdup(given) : read_local_key(client, options, error);
	if (!key)
		return -1;
	client->authorization = g_strconcat("Authorization: Bearer ", g_strstrip(key), NULL);
	return 0;
}

void rest_client_clear(struct rest_client *client)
{
	g_free(client->url);
	g_free(client->prefix);
	g_free(client->authorization);
	g_free(client->key_path);
}

char *escaped_path(const char *head, const char *value, const char *tail)
{
	g_autofree char *escaped = g_uri_escape_string(value, NULL, FALSE);
	/* A segment of dots would be resolved as "." or "..". */
	g_autoptr(GString) plain = g_string_new(escaped);
	g_string_replace(plain, ".", "%2E", 0);
	return g_strconcat(head, plain->str, tail, NULL);
}

/* Checks the address being connected to, not the URL, since a name can resolve to anything. */
static int approve_loopback(void *context G_GNUC_UNUSED, const struct sockaddr *address, struct error *error)
{
	const struct sockaddr_in *four = (const struct sockaddr_in *)address;
	const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)address;
	if (address->sa_family == AF_INET ? ntohl(four->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
					  : IN6_IS_ADDR_LOOPBACK(&six->sin6_addr))
		return 0;
	return fail(error, ERROR_DENIED,
		    "set SANDLOT_API_KEY: the local server's key is sent only to a loopback address");
}

static void set_error_from_reply(const struct rest_client *client, int status, const json_t *body,
				 struct error *error)
{
	const char *message = member_text(json_object_get(body, "error"), "message");
	enum error_kind kind = ERROR_KIND_COUNT - 1;
	while (kind != ERROR_INTERNAL && http_status_of(kind) != status)
		kind--;
	if (!message[0])
		error_set(error, ERROR_UNAVAILABLE,
			  "%s does not answer as a Sandlot server does (HTTP %d); check SANDLOT_URL",
			  client->url, status);
	else if (status == STATUS_UNAUTHORIZED)
		error_set(error, ERROR_DENIED,
			  "%s refused the key in %s; set SANDLOT_API_KEY to one of its own", client->url,
			  client->key_path ?: "SANDLOT_API_KEY");
	else
		error_set(error, kind, "%s", message);
}

json_t *rest_client_send(const struct rest_client *client, struct http_request request,
			 http_event_handler *on_event, struct error *error)
{
	g_autofree char *url = g_strconcat(client->url, client->prefix ?: "", request.url, NULL);
	const char *const headers[] = { client->authorization, NULL };
	request.url = url;
	request.headers = headers;
	request.approve = client->key_path ? approve_loopback : NULL;
	request.ca_file = client->ca_file;
	request.reply_limit_bytes = REPLY_LIMIT_BYTES;

	cleanup_response struct http_response response = { 0 };
	if ((on_event ? http_fetch_events(&request, on_event, &response, error)
		      : http_fetch(&request, &response, error)) < 0) {
		if (error->kind == ERROR_UNAVAILABLE && error->number == ENOTCONN)
			error_add_context(error,
					  "cannot reach %s; start `sandlot server`, or check SANDLOT_URL",
					  client->url);
		return NULL;
	}
	const GString *text = response.body;
	g_autoptr(json_t) body =
		text->len ? json_loadb(text->str, text->len, JSON_ALLOW_NUL, NULL) : json_null();
	if (body && response.status / 100 == 2)
		return g_steal_pointer(&body);
	set_error_from_reply(client, response.status, body, error);
	return NULL;
}

json_t *rest_client_call(const struct rest_client *client, const char *method, const char *path, json_t *body,
			 struct error *error)
{
	g_autoptr(json_t) owned = body;
	g_autoptr(GString) text = owned ? json_to_line(owned) : g_string_new(NULL);
	struct http_request request = { method, path, .body = text->str, .body_size = (int64_t)text->len };
	return rest_client_send(client, request, NULL, error);
}

int discard_reply(json_t *reply)
{
	int status = reply ? 0 : -1;
	json_decref(reply);
	return status;
}

static json_t *find_named(const struct rest_client *client, const char *name, struct error *error)
{
	g_autofree char *path = escaped_path("/v1/sandboxes?name=", name, "");
	g_autoptr(json_t) page = rest_client_call(client, "GET", path, NULL, error);
	json_t *found = json_array_get(json_object_get(page, "items"), 0);
	if (!found && json_object_get(page, "missing_servers"))
		error_set(error, ERROR_UNAVAILABLE,
			  "a server that may have \"%s\" is not answering; try again soon", name);
	else if (page && !found)
		error_set(error, ERROR_NOT_FOUND, "no sandbox has the id or name \"%s\"; see `sandlot ls`",
			  name);
	return json_incref(found);
}

static int select_sandbox(struct rest_client *client, const char *sandbox, bool start, struct error *error)
{
	g_clear_pointer(&client->prefix, g_free);
	if (!sandbox[0])
		return fail(error, ERROR_INVALID, "the sandbox's id or name is empty");
	bool may_be_id = !sandbox[strspn(sandbox, G_CSET_a_2_z G_CSET_DIGITS)];
	g_autofree char *path = escaped_path("/v1/sandboxes/", sandbox, "");
	g_autoptr(json_t) found = may_be_id ? rest_client_call(client, "GET", path, NULL, error) : NULL;
	if (!found && (!may_be_id || error->kind == ERROR_NOT_FOUND))
		found = find_named(client, sandbox, error);
	if (!found)
		return -1;
	client->prefix = escaped_path("/v1/sandboxes/", member_text(found, "id"), "");
	if (!start || g_str_equal(member_text(found, "state"), "running"))
		return 0;
	return discard_reply(rest_client_call(client, "POST", "/start", json_object(), error));
}

int rest_client_select(struct rest_client *client, const char *sandbox, struct error *error)
{
	return select_sandbox(client, sandbox, false, error);
}

int rest_client_select_and_start(struct rest_client *client, const char *sandbox, struct error *error)
{
	return select_sandbox(client, sandbox, true, error);
}

const char *member_text(const json_t *object, const char *name)
{
	return json_string_value(json_object_get(object, name)) ?: "";
}

GString *member_bytes(const json_t *object, const char *name, const char *base64_name)
{
	if (!json_object_get(object, base64_name))
		return g_string_new_len(member_text(object, name),
					(gssize)json_string_length(json_object_get(object, name)));
	size_t size = 0;
	g_autofree unsigned char *bytes = g_base64_decode(member_text(object, base64_name), &size);
	return g_string_new_len((const char *)bytes, (gssize)size);
}
