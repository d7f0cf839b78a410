/*
 * Fuzzes the launcher's check of a LAUNCHER_CREATE. The input is a list of edits to a valid request: each a
 * field's letter, a byte to fill the field with, and a line to put at its start.
 */
#include <string.h>

#include "fuzz.h"
#include "launcher/protocol/requests.h"

#define FIELD(member)                                                                                        \
	{                                                                                                    \
		offsetof(struct launcher_request, member), sizeof(((struct launcher_request *)0)->member)    \
	}

static void edit(struct launcher_request *request, struct input *input)
{
	static const struct {
		size_t offset, size;
	} fields[] = {
		FIELD(kept_name),
		FIELD(staging_name),
		FIELD(image.id),
		FIELD(limits.memory_bytes),
		FIELD(limits.disk_bytes),
		FIELD(limits.cpu_millis),
		FIELD(limits.processes),
		FIELD(volumes.count),
		FIELD(volumes.items[0].id),
		FIELD(volumes.items[0].path),
		FIELD(volumes.items[0].subpath),
		FIELD(volumes.items[MAX_VOLUME_MOUNTS - 1]),
	};
	size_t chosen = (uint8_t)(take_byte(input) - 'a') % LENGTH(fields);
	char *field = (char *)request + fields[chosen].offset;
	memset(field, take_byte(input), fields[chosen].size);
	g_autofree char *text = take_line(input);
	for (size_t i = 0; i < fields[chosen].size && text[i]; i++)
		field[i] = text[i];
}

/*
 * Asserts that @text, joined to a folder as the launcher will join it, stays in that folder. Returns its
 * number of components.
 */
static unsigned assert_beneath(const char *text, size_t capacity)
{
	g_assert_cmpuint(strnlen(text, capacity), <, capacity);
	g_auto(GStrv) steps = g_strsplit(text, "/", -1);
	g_assert_false(g_strv_contains((const char *const *)steps, ".."));
	return g_strv_length(steps);
}

/* Names also go into mount options, where a comma or a colon would begin another. */
static void assert_name(const char *text, size_t capacity)
{
	g_assert_cmpuint(assert_beneath(text, capacity), <=, 1);
	g_assert_null(strpbrk(text, ".,:\\ \n"));
}

void fuzz_one(struct input input)
{
	g_autofree struct launcher_request *request = g_new(struct launcher_request, 1);
	*request = (struct launcher_request){ .limits = { 1 << 30, 1 << 30, 1000, 10 }, .volumes.count = 1 };
	for (int i = 0; i < MAX_VOLUME_MOUNTS; i++)
		request->volumes.items[i] = (struct volume_mount){ "v", "/data" };
	while (input.size > 0)
		edit(request, &input);

	struct error error;
	if (launcher_check_creation(request, &error) < 0) {
		g_assert_cmpint(error.kind, ==, ERROR_INVALID);
		return;
	}
	assert_name(request->kept_name, sizeof(request->kept_name));
	assert_name(request->staging_name, sizeof(request->staging_name));
	assert_name(request->image.id, sizeof(request->image.id));
	g_assert_cmpuint(request->volumes.count, <=, MAX_VOLUME_MOUNTS);
	for (unsigned i = 0; i < request->volumes.count; i++) {
		const struct volume_mount *mount = &request->volumes.items[i];
		assert_name(mount->id, sizeof(mount->id));
		assert_beneath(mount->path, sizeof(mount->path));
		assert_beneath(mount->subpath, sizeof(mount->subpath));
		g_assert_true(mount->id[0] && mount->path[0] == '/');
	}
	/* To the kernel, a limit of 0 is often none. */
	const struct limits *limits = &request->limits;
	g_assert_true(limits_cores(limits) > 0 && limits->memory_bytes / 2 > 0 && limits->disk_bytes > 0);
	g_assert_true(4 * limits->processes > limits->processes &&
		      4 * limits->memory_bytes > limits->memory_bytes);
}
