#include "util/tokens.h"

#include <unistd.h>

char *token_new(const char *prefix, size_t digits)
{
	unsigned char bytes[64];
	if (digits > sizeof(bytes) || getentropy(bytes, digits) < 0)
		g_error("the kernel gave no random bytes");
	GString *token = g_string_new(prefix);
	for (size_t i = 0; i < digits; i++)
		g_string_append_c(token, "0123456789abcdef"[bytes[i] % 16]);
	return g_string_free(token, FALSE);
}

json_t *time_to_json(int64_t since_1970_us)
{
	if (!since_1970_us)
		return json_null();
	g_autoptr(GDateTime) epoch = g_date_time_new_from_unix_utc(0);
	g_autoptr(GDateTime) time = g_date_time_add(epoch, since_1970_us);
	g_autofree char *text = g_date_time_format(time, "%Y-%m-%dT%H:%M:%S");
	return json_sprintf("%s.%03dZ", text, g_date_time_get_microsecond(time) / 1000);
}

int64_t time_from_json(const json_t *value)
{
	g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(json_string_value(value) ?: "", NULL);
	return time ? g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time) : 0;
}
