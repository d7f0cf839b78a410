/* Translates the fields of Daytona's sandboxes to the engine's, which the engine then checks. */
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
typedef int translator(const struct setting *setting, json_t *value, const struct translation *translation,
		       struct error *error);

struct setting {
	const char *name;
	translator *translate;
	const char *our_name; /* usually the engine's field or the annotation that it sets */
	int scale;            /* our units in one of Daytona's */
};

static int set_change(const struct translation *translation, const char *name, json_t *value)
{
	json_object_set_new(translation->changes, name, value);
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

static int translate_as_is(const struct setting *setting, json_t *value,
			   const struct translation *translation, struct error *error G_GNUC_UNUSED)
{
	return setting->our_name ? set_change(translation, setting->our_name, json_incref(value)) : 0;
}

static int translate_scaled(const struct setting *setting, json_t *value,
			    const struct translation *translation, struct error *error)
{
	int64_t number;
	if (whole_number(setting, value, 0, &number, error) < 0)
		return -1;
	return set_change(translation, setting->our_name, json_integer(number * setting->scale));
}

static int translate_to_annotation(const struct setting *setting, json_t *value,
				   const struct translation *translation, struct error *error G_GNUC_UNUSED)
{
	if (!json_object_get(translation->changes, "annotations"))
		set_change(translation, "annotations", json_object());
	json_object_set(json_object_get(translation->changes, "annotations"), setting->our_name, value);
	return 0;
}

static int translate_minutes_to_annotation(const struct setting *setting, json_t *value,
					   const struct translation *translation, struct error *error)
{
	return whole_number(setting, value, 0, &(int64_t){ 0 }, error) < 0
		       ? -1
		       : translate_to_annotation(setting, value, translation, error);
}

static int refuse_unless_empty(const struct setting *setting, json_t *value,
			       const struct translation *translation G_GNUC_UNUSED, struct error *error)
{
	bool asks = json_is_true(value) || json_number_value(value) != 0 || json_string_length(value) ||
		    json_array_size(value) || json_object_size(value);
	g_autofree char *feature = g_strdup_printf("`%s`", setting->name);
	return asks ? daytona_unsupported(feature, error) : 0;
}

/* Checks only the type. daytona_new_sandbox compares the name with the sandbox's user once that is known. */
static int check_user_field(const struct setting *setting, json_t *value,
			    const struct translation *translation G_GNUC_UNUSED, struct error *error)
{
	g_autofree char *name = NULL;
	return read_string(&(struct field){ setting->name }, value, (void *)&name, error);
}

static int translate_labels(const struct setting *setting, json_t *value,
			    const struct translation *translation, struct error *error)
{
	json_t *language = json_object_get(value, DAYTONA_LANGUAGE_LABEL);
	if (language)
		set_change(translation, "language", json_incref(language));
	return translate_as_is(setting, value, translation, error);
}

static int translate_auto_delete(const struct setting *setting, json_t *value,
				 const struct translation *translation, struct error *error)
{
	int64_t minutes;
	if (whole_number(setting, value, -MAX_MINUTES, &minutes, error) < 0)
		return -1;
	set_change(translation, "ephemeral", json_boolean(minutes == 0));
	return set_change(translation, "stopped_lifetime", json_integer(MAX(minutes, 0) * 60));
}

/* Stopping and pausing share one timer, so turning one off leaves the other as it is. */
static int translate_idle_interval(const struct setting *setting, json_t *value,
				   const struct translation *translation, struct error *error)
{
	int64_t minutes;
	if (whole_number(setting, value, 0, &minutes, error) < 0)
		return -1;
	bool pauses = g_str_equal(setting->our_name, "pause"),
	     other_is_set = json_object_get(translation->changes, "on_idle");
	if (minutes == 0)
		return other_is_set || pauses != translation->current->pauses_when_idle
			       ? 0
			       : set_change(translation, "idle_timeout", json_integer(0));
	if (other_is_set)
		return fail(error, ERROR_INVALID, "give `autoStopInterval` or `autoPauseInterval`, not both");
	set_change(translation, "on_idle", json_string(setting->our_name));
	return set_change(translation, "idle_timeout", json_integer(minutes * 60));
}

/* A sandbox gets its snapshot's limits, unless it asks for others. */
static int translate_snapshot(const struct setting *setting, json_t *value,
			      const struct translation *translation, struct error *error)
{
	if (!json_is_string(value))
		return fail(error, ERROR_INVALID, "`%s` must be a string", setting->name);
	g_autoptr(json_t) found = daytona_find_snapshot(translation->call, json_string_value(value), error);
	if (!found || json_object_get(found, "general"))
		return found ? 0 : -1;
	for (const char *const *name = (const char *const[]){ "cpus", "memory_mb", "disk_mb", NULL }; *name;
	     name++)
		if (!json_object_get(translation->changes, *name))
			set_change(translation, *name, json_incref(json_object_get(found, *name)));
	set_change(translation, "snapshot", json_incref(json_object_get(found, "id")));
	return translate_to_annotation(setting, value, translation, error);
}

static int translate_image(const struct setting *setting, json_t *value,
			   const struct translation *translation, struct error *error)
{
	const char *name = json_string_value(value);
	if (g_strcmp0(name, DAYTONA_DEFAULT_SNAPSHOT) == 0)
		return 0;
	return name && daytona_fetch_image(translation->call, name, error) < 0
		       ? -1
		       : translate_as_is(setting, value, translation, error);
}

static int translate_dockerfile(const struct setting *setting, json_t *value,
				const struct translation *translation, struct error *error)
{
	const char *text = json_string_value(json_object_get(value, "dockerfileContent"));
	if (daytona_require(text, "buildInfo.dockerfileContent", error) < 0)
		return -1;
	g_autofree char *name = daytona_build_image(translation->call, text, error);
	g_autoptr(json_t) named = json_string(name);
	return name ? translate_image(setting, named, translation, error) : -1;
}

/* Daytona's home folder is a link to ours, and a mount point's path cannot pass through a link. */
static json_t *mount_point(json_t *path)
{
	const char *text = json_string_value(path) ?: "";
	if (!g_str_has_prefix(text, SANDBOX_DAYTONA_HOME "/"))
		return json_incref(path);
	return json_sprintf(SANDBOX_HOME "%s", text + strlen(SANDBOX_DAYTONA_HOME));
}

static int translate_volumes(const struct setting *setting, json_t *value,
			     const struct translation *translation, struct error *error)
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
	return translate_as_is(setting, mounts, translation, error);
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
static int translate_network(const struct setting *setting G_GNUC_UNUSED, json_t *value G_GNUC_UNUSED,
			     const struct translation *translation, struct error *error)
{
	const json_t *blocked = json_object_get(translation->given, "networkBlockAll"),
		     *addresses = json_object_get(translation->given, "networkAllowList"),
		     *names = json_object_get(translation->given, "domainAllowList");
	g_autoptr(json_t) rules = json_array();
	if (blocked && !json_is_null(blocked) && !json_is_boolean(blocked))
		return fail(error, ERROR_INVALID, "`networkBlockAll` must be true or false");
	if (add_rules(rules, addresses, "networkAllowList", error) < 0 ||
	    add_rules(rules, names, "domainAllowList", error) < 0)
		return -1;

	bool only_empties = !json_is_boolean(blocked) && json_array_size(rules) == 0;
	if (only_empties && translation->current->network == NETWORK_NONE)
		return 0;
	if (only_empties && !translation->current->package_indexes &&
	    json_is_string(addresses) != json_is_string(names)) {
		g_autoptr(json_t) other = daytona_allow_list(translation->current, json_is_string(addresses));
		add_rules(rules, other, "allow", error);
	}
	if (json_is_true(blocked) || json_array_size(rules) > 0) {
		set_change(
			translation, "network",
			json_string(
				network_mode_names[json_is_true(blocked) ? NETWORK_NONE : NETWORK_PACKAGES]));
		set_change(translation, "package_indexes", json_false());
		return set_change(translation, "allow",
				  json_is_true(blocked) ? json_array() : json_incref(rules));
	}
	g_autoptr(json_t) usual = sandbox_spec_to_json(translation->defaults);
	for (const char *const *name = (const char *const[]){ "network", "allow", "package_indexes", NULL };
	     *name; name++)
		set_change(translation, *name, json_incref(json_object_get(usual, *name)));
	return 0;
}

static const struct setting settings[] = {
	{ "env", translate_as_is, "env" },
	{ "labels", translate_labels, "labels" },
	{ "public", translate_as_is, "public" },
	{ "cpu", translate_scaled, "cpus", 1 },
	{ "memory", translate_scaled, "memory_mb", 1024 },
	{ "disk", translate_scaled, "disk_mb", 1024 },
	{ "ttlMinutes", translate_scaled, "lifetime", 60 },
	{ "autoStopInterval", translate_idle_interval, "stop" },
	{ "autoPauseInterval", translate_idle_interval, "pause" },
	{ "autoDeleteInterval", translate_auto_delete },
	{ "autoArchiveInterval", translate_minutes_to_annotation, ANNOTATION_ARCHIVE_MINUTES },
	{ "target", translate_to_annotation, ANNOTATION_TARGET },
	{ "networkBlockAll", translate_network },
	{ "networkAllowList", translate_network },
	{ "domainAllowList", translate_network },
	{ "regionId", translate_to_annotation, ANNOTATION_TARGET },
	{ "snapshot", translate_snapshot, ANNOTATION_SNAPSHOT },
	{ "imageName", translate_image, "image" },
	{ "buildInfo", translate_dockerfile, "image" },
	{ "volumes", translate_volumes, "volumes" },
	{ "user", check_user_field },

	/* Accepted and ignored: a sandbox is never queued for long, and is never evicted. */
	{ "queueTimeout", translate_as_is },
	{ "spot", translate_as_is },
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
	const struct translation translation = { call, given, changes, current, &defaults };
	const char *name;
	json_t *value;
	json_object_foreach(given, name, value) {
		/*
		 * A field that is not in the table, such as a GPU, a proxy or a secret, is refused unless it
		 * is empty. Even one that we have never heard of may be a restriction.
		 */
		const struct setting unknown = { name, refuse_unless_empty },
				     *setting = setting_named(name) ?: &unknown;
		if (!json_is_null(value) && setting->translate(setting, value, &translation, error) < 0)
			return -1;
	}
	return 0;
}

int daytona_annotate(struct sandbox *sandbox, const char *name, json_t *value, struct error *error)
{
	g_autoptr(json_t) changes = json_pack("{s{so}}", "annotations", name, value);
	return sandbox_update(sandbox, changes, error);
}
