#include "sandbox/snapshots/checkpoints.h"

#include <string.h>

#include "sandbox/snapshots/snapshots.h"

enum {
	MAX_LABEL_BYTES = 200
};

static const char *text_of(const json_t *snapshot, const char *field)
{
	return json_string_value(json_object_get(snapshot, field)) ?: "";
}

const char *checkpoint_label(const json_t *checkpoint)
{
	return text_of(checkpoint, "name") + strlen(text_of(checkpoint, "sandbox")) + 1;
}

/* Returns an array, oldest first. */
static json_t *list_checkpoints(const struct checkpoint_owner *owner, struct error *error)
{
	const char *id = sandbox_id(owner->sandbox);
	g_autofree char *prefix = g_strconcat(id, "/", NULL);
	json_t *snapshots = snapshots_list(owner->registry, owner->tenant, error);
	for (size_t i = json_array_size(snapshots); i-- > 0;) {
		const json_t *snapshot = json_array_get(snapshots, i);
		if (!g_str_equal(text_of(snapshot, "sandbox"), id) ||
		    !g_str_has_prefix(text_of(snapshot, "name"), prefix))
			json_array_remove(snapshots, i);
	}
	return snapshots;
}

static char *next_number(const json_t *checkpoints)
{
	guint64 highest = 0;
	for (size_t i = 0; i < json_array_size(checkpoints); i++) {
		guint64 number = 0;
		g_ascii_string_to_unsigned(checkpoint_label(json_array_get(checkpoints, i)), 10, 0,
					   G_MAXINT64, &number, NULL);
		highest = MAX(highest, number);
	}
	return g_strdup_printf("%" G_GUINT64_FORMAT, highest + 1);
}

json_t *checkpoint_create(const struct checkpoint_owner *owner, const char *label, struct error *error)
{
	g_autoptr(json_t) earlier = list_checkpoints(owner, error);
	if (!earlier)
		return NULL;
	if (label && strlen(label) > MAX_LABEL_BYTES) {
		error_set(error, ERROR_INVALID, "`name` must be at most %d bytes long", MAX_LABEL_BYTES);
		return NULL;
	}
	g_autofree char *number = label ? NULL : next_number(earlier);
	g_autofree char *name = g_strconcat(sandbox_id(owner->sandbox), "/", label ?: number, NULL);
	struct snapshot_params params = { name, .replace = true, .idle_timeout_ms = SNAPSHOT_WEEK_MS };
	return snapshot_create(owner->sandbox, &params, error);
}

json_t *checkpoints_drop_oldest(const struct checkpoint_owner *owner, struct error *error)
{
	g_autoptr(json_t) checkpoints = list_checkpoints(owner, error);
	if (!checkpoints)
		return NULL;
	json_t *dropped = json_array();
	for (size_t i = 0; i + CHECKPOINTS_KEPT < json_array_size(checkpoints); i++) {
		json_t *oldest = json_array_get(checkpoints, i);
		if (snapshot_delete(owner->registry, owner->tenant, text_of(oldest, "id"), error) == 0)
			json_array_append(dropped, oldest);
	}
	return dropped;
}

json_t *checkpoint_find(const struct checkpoint_owner *owner, const char *label, struct error *error)
{
	g_autoptr(json_t) checkpoints = list_checkpoints(owner, error);
	if (!checkpoints)
		return NULL;
	g_autoptr(GString) known = g_string_new(NULL);
	for (size_t i = json_array_size(checkpoints); i-- > 0;) {
		json_t *checkpoint = json_array_get(checkpoints, i);
		if (!label || g_str_equal(label, checkpoint_label(checkpoint)) ||
		    g_str_equal(label, text_of(checkpoint, "id")))
			return json_incref(checkpoint);
		g_string_append_printf(known, "%s%s", known->len ? ", " : "", checkpoint_label(checkpoint));
	}
	if (known->len)
		error_set(error, ERROR_NOT_FOUND, "no such checkpoint; newest first, there are: %s",
			  known->str);
	else
		error_set(error, ERROR_NOT_FOUND, "this sandbox has no checkpoint");
	return NULL;
}
