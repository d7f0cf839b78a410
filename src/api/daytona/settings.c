/* From the fields of Daytona's sandboxes to the engine's, which then checks them. */
#include "api/daytona/daytona.h"
#include "base/cleanup.h"
#include "base/layout.h"

enum {
	MAX_MINUTES = 5000000
};

struct translation {
	const struct http_call *call;
	json_t *given, *changes;
	const struct sandbox_spec *current, *defaults;
};

struct setting;
typedef int translator(const struct setting *setting, json_t *value, const struct translation *work,
		       struct error *error);

struct setting {
	const char *name;
	translator *translate;
	const char *ours;
	int scale;
};

static int put(const struct translation *work, const char *name, json_t *value)
{
	json_object_set_new(work->changes, name, value);
	return 0;
}

static int whole_number(const struct setting *setting, const json_t *value, int least, int64_t *number,
			struct error *error)
{
	double real = json_number_value(value);
	if (!json_is_number(value) || real < least || real > MAX_MINUTES || real != (double)(int64_t)real)
		return fail(error, ERROR_INVALID, "`%s` must be a whole number from %d to %d", setting->name,
			    least, MAX_MINUTES);
	*number = (int64_t)real;
	return 0;
}

static int as_is(const struct setting *setting, json_t *value, const struct translation *work,
		 struct error *error G_GNUC_UNUSED)
{
	return setting->ours ? put(work, setting->ours, json_incref(value)) : 0;
}

static int scaled(const struct setting *setting, json_t *value, const struct translation *work,
		  struct error *error)
{
	int64_t number;
	if (whole_number(setting, value, 0, &number, error) < 0)
		return -1;
	return put(work, setting->ours, json_integer(number * setting->scale));
}

static int noted(const struct setting *setting, json_t *value, const struct translation *work,
		 struct error *error G_GNUC_UNUSED)
{
	if (!json_object_get(work->changes, "annotations"))
		put(work, "annotations", json_object());
	json_object_set(json_object_get(work->changes, "annotations"), setting->ours, value);
	return 0;
}

static int noted_minutes(const struct setting *setting, json_t *value, const struct translation *work,
			 struct error *error)
{
	return whole_number(setting, value, 0, &(int64_t){ 0 }, error) < 0
		       ? -1
		       : noted(setting, value, work, error);
}

static int refused(const struct setting *setting, json_t *value, const struct translation *work G_GNUC_UNUSED,
		   struct error *error)
{
	bool asks = json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
		    json_array_size(value) || json_object_size(value);
	g_autofree char *feature = g_strdup_printf("`%s`", setting->name);
	return asks ? daytona_unsupported(feature, error) : 0;
}

/* It sets nothing: daytona_make holds a new sandbox to it. */
static int user(const struct setting *setting, json_t *value, const struct translation *work G_GNUC_UNUSED,
		struct error *error)
{
	g_autofree char *name = NULL;
	return read_string(&(struct field){ setting->name }, value, (void *)&name, error);
}

static int labels(const struct setting *setting, json_t *value, const struct translation *work,
		  struct error *error)
{
	json_t *language = json_object_get(value, DAYTONA_LANGUAGE_LABEL);
	if (language)
		put(work, "language", json_incref(language));
	return as_is(setting, value, work, error);
}

static int auto_delete(const struct setting *setting, json_t *value, const struct translation *work,
		       struct error *error)
{
	int64_t minutes;
	if (whole_number(setting, value, -MAX_MINUTES, &minutes, error) < 0)
		return -1;
	put(work, "ephemeral", json_boolean(minutes == 0));
	return put(work, "stopped_lifetime", json_integer(MAX(minutes, 0) * 60));
}

/* Stopping and pausing share one timer, so turning one off leaves the other as it is. */
static int when_idle(const struct setting *setting, json_t *value, const struct translation *work,
		     struct error *error)
{
	int64_t minutes;
	if (whole_number(setting, value, 0, &minutes, error) < 0)
		return -1;
	bool pauses = g_str_equal(setting->ours, "pause"),
	     other_is_set = json_object_get(work->changes, "on_idle");
	if (minutes == 0)
		return other_is_set || pauses != work->current->pauses_when_idle
			       ? 0
			       : put(work, "idle_timeout", json_integer(0));
	if (other_is_set)
		return fail(error, ERROR_INVALID, "give `autoStopInterval` or `autoPauseInterval`, not both");
	put(work, "on_idle", json_string(setting->ours));
	return put(work, "idle_timeout", json_integer(minutes * 60));
}

/* A sandbox gets its snapshot's limits, unless it asks for others. */
static int snapshot(const struct setting *setting, json_t *value, const struct translation *work,
		    struct error *error)
{
	if (!json_is_string(value))
		return fail(error, ERROR_INVALID, "`%s` must be a string", setting->name);
	g_autoptr(json_t) found = daytona_find_snapshot(work->call, json_string_value(value), error);
	if (!found || json_object_get(found, "general"))
		return found ? 0 : -1;
	for (const char *const *name = (const char *const[]){ "cpus", "memory_mb", "disk_mb", NULL }; *name;
	     name++)
		if (!json_object_get(work->changes, *name))
			put(work, *name, json_incref(json_object_get(found, *name)));
	put(work, "snapshot", json_incref(json_object_get(found, "id")));
	return noted(setting, value, work, error);
}

static int image(const struct setting *setting, json_t *value, const struct translation *work,
		 struct error *error)
{
	const char *name = json_string_value(value);
	if (g_strcmp0(name, DAYTONA_DEFAULT_SNAPSHOT) == 0)
		return 0;
	return name && daytona_fetch_image(work->call, name, error) < 0 ? -1
									: as_is(setting, value, work, error);
}

static int dockerfile(const struct setting *setting, json_t *value, const struct translation *work,
		      struct error *error)
{
	const char *text = json_string_value(json_object_get(value, "dockerfileContent"));
	if (daytona_require(text, "buildInfo.dockerfileContent", error) < 0)
		return -1;
	g_autofree char *name = daytona_build_image(work->call, text, error);
	g_autoptr(json_t) named = json_string(name);
	return name ? image(setting, named, work, error) : -1;
}

/* A mount point cannot lie beyond a link. */
static json_t *mount_point(json_t *path)
{
	const char *text = json_string_value(path) ?: "";
	if (!g_str_has_prefix(text, SANDBOX_DAYTONA_HOME "/"))
		return json_incref(path);
	return json_sprintf(SANDBOX_HOME "%s", text + strlen(SANDBOX_DAYTONA_HOME));
}

static int volumes(const struct setting *setting, json_t *value, const struct translation *work,
		   struct error *error)
{
	g_autoptr(json_t) mounts = json_array();
	size_t index;
	json_t *given;
	json_array_foreach(value, index, given) {
		json_t *volume, *path, *subpath = NULL;
		if (json_unpack(given, "{so so s?o !}", "volumeId", &volume, "mountPath", &path, "subpath",
				&subpath) == 0)
			json_array_append_new(mounts, json_pack("{sO so sO*}", "volume", volume, "path",
								mount_point(path), "subpath", subpath));
	}
	if (!json_is_array(value) || json_array_size(mounts) != json_array_size(value))
		return fail(error, ERROR_INVALID,
			    "`volumes` must be an array of {volumeId, mountPath, subpath}");
	return as_is(setting, mounts, work, error);
}

static int add_rules(json_t *rules, const json_t *list, const char *name, struct error *error)
{
	if (list && !json_is_null(list) && !json_is_string(list))
		return fail(error, ERROR_INVALID, "`%s` must be a string, with commas between its items",
			    name);
	g_auto(GStrv) items = g_strsplit(json_string_value(list) ?: "", ",", -1);
	for (char **item = items; *item; item++)
		if (*g_strstrip(*item))
			json_array_append_new(rules, json_string(*item));
	return 0;
}

/*
 * The three fields go together: whichever are given replace all the rules that there were. But emptying one
 * list lifts neither a block nor the other list.
 */
static int network(const struct setting *setting G_GNUC_UNUSED, json_t *value G_GNUC_UNUSED,
		   const struct translation *work, struct error *error)
{
	const json_t *blocked = json_object_get(work->given, "networkBlockAll"),
		     *addresses = json_object_get(work->given, "networkAllowList"),
		     *names = json_object_get(work->given, "domainAllowList");
	g_autoptr(json_t) rules = json_array();
	if (blocked && !json_is_null(blocked) && !json_is_boolean(blocked))
		return fail(error, ERROR_INVALID, "`networkBlockAll` must be true or false");
	if (add_rules(rules, addresses, "networkAllowList", error) < 0 ||
	    add_rules(rules, names, "domainAllowList", error) < 0)
		return -1;

	bool only_empties = !json_is_boolean(blocked) && json_array_size(rules) == 0;
	if (only_empties && work->current->network == NETWORK_NONE)
		return 0;
	if (only_empties && !work->current->package_indexes &&
	    json_is_string(addresses) != json_is_string(names)) {
		g_autoptr(json_t) other = daytona_allow_list(work->current, json_is_string(addresses));
		add_rules(rules, other, "allow", error);
	}
	if (json_is_true(blocked) || json_array_size(rules) > 0) {
		put(work, "network",
		    json_string(network_mode_names[json_is_true(blocked) ? NETWORK_NONE : NETWORK_PACKAGES]));
		put(work, "package_indexes", json_false());
		return put(work, "allow", json_is_true(blocked) ? json_array() : json_incref(rules));
	}
	g_autoptr(json_t) usual = sandbox_spec_to_json(work->defaults);
	for (const char *const *name = (const char *const[]){ "network", "allow", "package_indexes", NULL };
	     *name; name++)
		put(work, *name, json_incref(json_object_get(usual, *name)));
	return 0;
}

static const struct setting settings[] = {
	{ "env", as_is, "env" },
	{ "labels", labels, "labels" },
	{ "public", as_is, "public" },
	{ "cpu", scaled, "cpus", 1 },
	{ "memory", scaled, "memory_mb", 1024 },
	{ "disk", scaled, "disk_mb", 1024 },
	{ "ttlMinutes", scaled, "lifetime", 60 },
	{ "autoStopInterval", when_idle, "stop" },
	{ "autoPauseInterval", when_idle, "pause" },
	{ "autoDeleteInterval", auto_delete },
	{ "autoArchiveInterval", noted_minutes, NOTE_ARCHIVE_MINUTES },
	{ "target", noted, NOTE_TARGET },
	{ "networkBlockAll", network },
	{ "networkAllowList", network },
	{ "domainAllowList", network },
	{ "regionId", noted, NOTE_TARGET },
	{ "snapshot", snapshot, NOTE_SNAPSHOT },
	{ "imageName", image, "image" },
	{ "buildInfo", dockerfile, "image" },
	{ "volumes", volumes, "volumes" },
	{ "user", user },

	/* A sandbox is never queued for long, and is never evicted. */
	{ "queueTimeout", as_is },
	{ "spot", as_is },
};

static const struct setting *setting_named(const char *name)
{
	for (size_t i = 0; i < LENGTH(settings); i++)
		if (g_str_equal(settings[i].name, name))
			return &settings[i];
	return NULL;
}

int daytona_translate(const struct http_call *call, json_t *given, const struct sandbox_spec *current,
		      json_t *changes, struct error *error)
{
	if (!json_is_object(given))
		return fail(error, ERROR_INVALID, "the request must be a JSON object");
	cleanup_spec struct sandbox_spec defaults = registry_default_spec(api_of(call)->registry);
	const struct translation work = { call, given, changes, current, &defaults };
	const char *name;
	json_t *value;
	json_object_foreach(given, name, value) {
		/*
		 * Such as a GPU, a proxy or a secret. Even one that we have never heard of may be a
		 * restriction.
		 */
		const struct setting unknown = { name, refused }, *setting = setting_named(name) ?: &unknown;
		if (!json_is_null(value) && setting->translate(setting, value, &work, error) < 0)
			return -1;
	}
	return 0;
}

int daytona_note(struct sandbox *sandbox, const char *name, json_t *value, struct error *error)
{
	g_autoptr(json_t) changes = json_pack("{s{so}}", "annotations", name, value);
	return sandbox_update(sandbox, changes, error);
}
