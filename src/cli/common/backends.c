#include "cli/common/backends.h"

#include <string.h>

enum {
	DEFAULT_TIMEOUT_S = 20,
	DEFAULT_FOLLOW_MB = 256,
};

static const struct service_options {
	const char *name;
	const char *variable;
	enum option_id url, image;
} services[REMOTE_SERVICE_COUNT] = {
	[REMOTE_E2B] = { "e2b", "SANDLOT_E2B", OPTION_E2B_URL, OPTION_E2B_TEMPLATE },
	[REMOTE_DAYTONA] = { "daytona", "SANDLOT_DAYTONA", OPTION_DAYTONA_URL, OPTION_DAYTONA_SNAPSHOT },
};

static int read_url(const char **url, const struct service_options *service, GStringChunk *strings,
		    const struct options *options, struct error *error)
{
	g_autofree char *text = g_strdup(option_value(options, service->url));
	if (!text)
		return fail(error, ERROR_INVALID,
			    "the back end %s has no default address; set %s_URL or pass --%s-url",
			    service->name, service->variable, service->name);
	g_autoptr(GUri) uri = g_uri_parse(g_strstrip(text), G_URI_FLAGS_ENCODED, NULL);
	const char *scheme = uri ? g_uri_get_scheme(uri) : "";
	/* The value is not quoted, in case it holds a password. */
	if ((!g_str_equal(scheme, "http") && !g_str_equal(scheme, "https")) ||
	    g_strcmp0(g_uri_get_host(uri), "") <= 0 || strpbrk(text, "@?# "))
		return fail(error, ERROR_INVALID,
			    "%s: expected http://HOST or https://HOST, with at most a port and a path",
			    options->origins[service->url]);
	memcpy(text, scheme, strlen(scheme)); /* NOLINT(bugprone-not-null-terminated-result): in lower case */
	size_t length = strlen(text);
	while (text[length - 1] == '/')
		length--;
	*url = g_string_chunk_insert_len(strings, text, (gssize)length);
	return 0;
}

/* A key comes only from the environment, since every user of the machine could see a flag. */
static int read_key(const char **key, const struct service_options *service, GStringChunk *strings,
		    struct error *error)
{
	g_autofree char *name = g_strconcat(service->variable, "_KEY", NULL);
	*key = g_strstrip(g_string_chunk_insert(strings, g_getenv(name) ?: ""));
	if (!**key)
		return fail(error, ERROR_INVALID, "the back end %s needs its API key in %s", service->name,
			    name);
	for (const char *byte = *key; *byte; byte++)
		if (!g_ascii_isgraph(*byte))
			return fail(error, ERROR_INVALID, "%s must be one word of ASCII", name);
	return 0;
}

static int read_remote_limits(struct remote_config *remote, const struct options *options,
			      struct error *error)
{
	double seconds = DEFAULT_TIMEOUT_S;
	double megabytes = DEFAULT_FOLLOW_MB;
	if (option_number(options, OPTION_REMOTE_TIMEOUT, &seconds, error) < 0 ||
	    option_megabytes(options, OPTION_FOLLOW_LIMIT, &megabytes, error) < 0)
		return -1;
	if (seconds < 0.1 || seconds > 600)
		return fail(error, ERROR_INVALID, "%s: expected 0.1 to 600 seconds",
			    options->origins[OPTION_REMOTE_TIMEOUT]);
	if (megabytes < 1 || megabytes > 1 << 20)
		return fail(error, ERROR_INVALID, "%s: expected 1M to 1T",
			    options->origins[OPTION_FOLLOW_LIMIT]);
	remote->timeout_ms = (int64_t)(seconds * 1000);
	remote->follow_bytes = (uint64_t)(megabytes * (1 << 20));
	return 0;
}

static bool is_listed(const struct options *options, const struct service_options *service)
{
	if (!option_value(options, OPTION_BACKENDS))
		return false;
	g_auto(GStrv) names = option_list(options, OPTION_BACKENDS);
	for (char **name = names; *name; name++)
		if (g_ascii_strcasecmp(*name, service->name) == 0)
			return true;
	return false;
}

int backends_from_options(struct engine_config *config, GStringChunk *strings, const struct options *options,
			  struct error *error)
{
	const char *given = option_value(options, OPTION_BACKENDS);
	if (!given)
		return 0;
	g_auto(GStrv) names = option_list(options, OPTION_BACKENDS);
	if (backend_kinds_parse(names, config->backends, error) < 0)
		return option_blame(options, OPTION_BACKENDS, given, error);

	for (enum remote_service id = 0; id < REMOTE_SERVICE_COUNT; id++) {
		const struct service_options *service = &services[id];
		struct remote_account *account = &config->backend_settings.remote.accounts[id];
		if (is_listed(options, service) &&
		    (read_url(&account->url, service, strings, options, error) < 0 ||
		     read_key(&account->key, service, strings, error) < 0))
			return -1;
		const char *image = option_value(options, service->image);
		if (image && !g_utf8_validate(image, -1, NULL))
			return fail(error, ERROR_INVALID, "%s: expected UTF-8",
				    options->origins[service->image]);
		account->image = image ? g_string_chunk_insert(strings, image) : NULL;
	}
	return read_remote_limits(&config->backend_settings.remote, options, error);
}

bool backends_need_http(const struct options *options)
{
	for (enum remote_service id = 0; id < REMOTE_SERVICE_COUNT; id++)
		if (is_listed(options, &services[id]))
			return true;
	return false;
}
