#include "launcher/protocol/requests.h"

#include <string.h>

#include "base/frame.h"
#include "base/io.h"

#define is_name(array)                                                                                       \
	(is_terminated(array) && !(array)[strspn((array), "abcdefghijklmnopqrstuvwxyz0123456789")])

/* Far past any machine, and low enough that no sum the launcher makes of a limit can overflow. */
#define MAX_LIMIT_BYTES (1ULL << 60)
#define MAX_LIMIT_COUNT (1U << 24)

static bool is_within(uint64_t value, uint64_t least, uint64_t most)
{
	return value >= least && value <= most;
}

static bool are_valid_limits(const struct limits *limits)
{
	return is_within(limits->memory_bytes, 2, MAX_LIMIT_BYTES) &&
	       is_within(limits->disk_bytes, 1, MAX_LIMIT_BYTES) &&
	       is_within(limits->cpu_millis, 10, MAX_LIMIT_COUNT) &&
	       is_within(limits->processes, 1, MAX_LIMIT_COUNT);
}

static bool is_image_id(const char id[IMAGE_ID_SIZE])
{
	return !id[0] || (!id[IMAGE_ID_SIZE - 1] && strspn(id, "0123456789abcdef") == IMAGE_ID_SIZE - 1);
}

static bool are_valid_mounts(const struct volume_mounts *mounts)
{
	if (mounts->count > MAX_VOLUME_MOUNTS)
		return false;
	for (const struct volume_mount *mount = mounts->items; mount < mounts->items + mounts->count; mount++)
		if (!is_name(mount->id) || !mount->id[0] || !is_terminated(mount->path) ||
		    mount->path[0] != '/' || path_climbs(mount->path) || !is_terminated(mount->subpath) ||
		    path_climbs(mount->subpath))
			return false;
	return true;
}

int launcher_check_creation(const struct launcher_request *request, struct error *error)
{
	if (!is_image_id(request->image.id) || request->image.groups.count > MAX_GROUPS)
		return fail(error, ERROR_INVALID, "the launcher has no such image");
	if (!is_name(request->kept_name) || !is_name(request->staging_name))
		return fail(error, ERROR_INVALID, "a sandbox's name may hold only a-z and 0-9");
	if (!are_valid_limits(&request->limits))
		return fail(error, ERROR_INVALID, "a sandbox needs all of its limits");
	if (!are_valid_mounts(&request->volumes))
		return fail(error, ERROR_INVALID, "the list of volumes is malformed");
	return 0;
}
