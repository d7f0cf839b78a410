#include "server/revocations.h"

#include "sandbox/core/store.h"

int revocations_add(struct registry *registry, const char *token, int64_t expires_s, struct error *error)
{
	json_int_t now_s = g_get_real_time() / G_USEC_PER_SEC;
	if (store_change(registry_store(registry), "DELETE FROM revocations WHERE expires_s < ?",
			 json_pack("[I]", now_s), error) < 0)
		return -1;
	return store_change(registry_store(registry), "REPLACE INTO revocations VALUES (?, ?)",
			    json_pack("[s I]", token, (json_int_t)expires_s), error);
}

bool revocations_contain(struct registry *registry, const char *token)
{
	g_autoptr(json_t) rows =
		store_query(registry_store(registry), "SELECT 1 FROM revocations WHERE token = ?",
			    json_pack("[s]", token), &(struct error){ 0 });
	return !rows || json_array_size(rows) > 0;
}
