#include "server/api.h"

#include <string.h>

#include "server/flush.h"

enum {
	STATUS_UNAUTHORIZED = 401
};

void api_admit_as(struct http_call *call, uint64_t tenant)
{
	http_set_caller(call, g_memdup2(&tenant, sizeof(tenant)), g_free);
}

int api_admit(struct http_call *call, struct error *error)
{
	static const char scheme[] = "Bearer ";
	const char *header = http_header(call, "Authorization");
	bool is_bearer = header && g_ascii_strncasecmp(header, scheme, strlen(scheme)) == 0;
	g_autofree char *secret = is_bearer ? g_strstrip(g_strdup(header + strlen(scheme))) : NULL;
	return api_admit_key(call, secret, error);
}

int api_admit_key(struct http_call *call, const char *secret, struct error *error)
{
	uint64_t tenant = secret ? keys_check(api_of(call)->keys, secret) : 0;
	if (tenant) {
		api_admit_as(call, tenant);
		return 0;
	}
	http_reply_header(call, "WWW-Authenticate", "Bearer", error);
	error_set(error, ERROR_DENIED, "%s",
		  secret ? "the API key is wrong, or was revoked"
			 : "send an API key, as `Authorization: Bearer KEY`");
	return http_fail_with(call, STATUS_UNAUTHORIZED);
}

uint64_t api_tenant(const struct http_call *call)
{
	return *(const uint64_t *)http_caller(call);
}

int api_flush(struct http_call *call, struct error *error)
{
	return flush_to_disk(api_of(call)->engine, error);
}

int api_check_image_rights(const struct http_call *call, enum image_rights needed, struct error *error)
{
	if (api_of(call)->images.rights < needed)
		return fail(
			error, ERROR_DENIED,
			"this server was not started with `--image-rights %s`. Its operator can instead run "
			"`sandlot image` on its state directory",
			image_rights_names[needed]);
	if (api_tenant(call) != TENANT_FIRST)
		return fail(error, ERROR_DENIED,
			    "every key shares the images, so only the server's first key can change them");
	return 0;
}
