#include "sandbox/core/summary.h"

#include "sandbox/core/state.h"

json_t *sandbox_summary_write(struct sandbox *sandbox)
{
	struct sandbox_status status = sandbox_status(sandbox);
	/* clang-format off */
	json_t *summary = json_pack("{ss sI ss? ss so sI sI sI}",
		"id", sandbox->id,
		"tenant", (json_int_t)sandbox->tenant,
		"name", sandbox->name,
		"state", sandbox_state_names[status.state],
		"spec", sandbox_spec_to_json(&status.spec),
		"created_us", (json_int_t)status.created_us,
		"active_us", (json_int_t)status.active_us,
		"expires_us", (json_int_t)status.expires_us);
	/* clang-format on */
	sandbox_spec_clear(&status.spec);
	return summary;
}

struct sandbox *sandbox_summary_read(struct registry *registry, json_t *summary)
{
	enum sandbox_state state = SANDBOX_RUNNING;
	while (state < SANDBOX_DELETED &&
	       g_strcmp0(row_text(summary, "state"), sandbox_state_names[state]) != 0)
		state++;
	cleanup_spec struct sandbox_spec spec = sandbox_spec_copy(&sandbox_spec_defaults);
	const struct field_set fields = { sandbox_spec_fields, &spec };
	if (fields_read(json_object_get(summary, "spec"), &fields, 1, &(struct error){ 0 }) < 0)
		return NULL;

	struct sandbox *sandbox = sandbox_new(registry, &spec);
	g_strlcpy(sandbox->id, row_text(summary, "id") ?: "", sizeof(sandbox->id));
	sandbox->tenant = (uint64_t)row_number(summary, "tenant");
	sandbox->name = g_strdup(row_text(summary, "name"));
	sandbox->created_us = row_number(summary, "created_us");
	sandbox->active_us = row_number(summary, "active_us");
	sandbox->record.state = state;
	sandbox->record.expires_us = row_number(summary, "expires_us");
	return sandbox;
}

int64_t sandbox_created_us(const struct sandbox *sandbox)
{
	return sandbox->created_us;
}
