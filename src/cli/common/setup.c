#include "cli/common/setup.h"

#include <string.h>

#include "base/cleanup.h"
#include "base/layout.h"
#include "cli/common/backends.h"

typedef int number_parser(const struct options *options, enum option_id id, double *number,
			  struct error *error);

/* Sets @field through its JSON reader, so that an option has the same bounds as the field of a request. */
static int set_number(const struct options *options, enum option_id id, number_parser *parse,
		      const char *field, struct field_set set, struct error *error)
{
	double number = 0;
	if (!option_value(options, id))
		return 0;
	if (parse(options, id, &number, error) < 0)
		return -1;
	g_autoptr(json_t) object = json_pack("{sf}", field, MIN(MAX(number, -1), 1e300));
	return fields_read(object, &set, 1, error) < 0
		       ? option_blame(options, id, option_value(options, id), error)
		       : 0;
}

static int read_environment(struct sandbox_spec *spec, const struct options *options, struct error *error)
{
	for (const char *const *given = option_values(options, OPTION_ENV); *given; given++) {
		const char *equals = strchr(*given, '=');
		if (!equals || equals == *given) {
			error_set(error, ERROR_INVALID, "expected NAME=VALUE");
			return option_blame(options, OPTION_ENV, *given, error);
		}
		g_autofree char *name = g_strndup(*given, (size_t)(equals - *given));
		spec->env = g_environ_setenv(spec->env, name, equals + 1, TRUE);
	}
	return 0;
}

static int read_mode(const struct options *options, enum option_id id, enum network_mode *mode,
		     struct error *error)
{
	const char *text = option_value(options, id);
	return text && network_mode_parse(text, mode, error) < 0 ? option_blame(options, id, text, error) : 0;
}

/* Whoever writes a command line is the operator. A server's callers are not. */
static int read_network(struct setup *setup, const struct options *options, struct error *error)
{
	struct sandbox_spec *spec = &setup->spec;
	struct network_config *config = &setup->config.network;
	spec->allow = option_list(options, OPTION_ALLOW);
	config->operator_rules = spec->allow;
	config->login_keys = option_list(options, OPTION_INDEX_LOGINS);
	config->caller_is_operator = options->scope != FOR_SERVER;
	config->max_mode = config->caller_is_operator ? NETWORK_OPEN : NETWORK_PACKAGES;
	if (read_mode(options, OPTION_MAX_NETWORK, &config->max_mode, error) < 0)
		return -1;
	spec->network = MIN(spec->network, config->max_mode);
	if (read_mode(options, OPTION_NETWORK, &spec->network, error) < 0)
		return -1;
	if (spec->network > config->max_mode) {
		error_set(error, ERROR_INVALID, "--max-network is only %s",
			  network_mode_names[config->max_mode]);
		return option_blame(options, OPTION_NETWORK, option_value(options, OPTION_NETWORK), error);
	}
	g_autofree struct rules *rules = g_new(struct rules, 1);
	if (rules_parse(spec->allow, rules, error) < 0)
		return fail_context(error, "%s", options->origins[OPTION_ALLOW]);
	return 0;
}

static const struct limit_option {
	const char *field;
	number_parser *parse;
	enum option_id default_option, ceiling_option;
} limit_options[] = {
	{ "memory_mb", option_megabytes, OPTION_MEMORY, OPTION_MAX_MEMORY },
	{ "disk_mb", option_megabytes, OPTION_DISK, OPTION_MAX_DISK },
	{ "cpus", option_number, OPTION_CPUS, OPTION_MAX_CPUS },
	{ "processes", option_number, OPTION_PROCESSES, OPTION_MAX_PROCESSES },
};

static double number_in(const struct sandbox_spec *spec, const char *field)
{
	g_autoptr(json_t) fields = sandbox_spec_to_json(spec);
	return json_number_value(json_object_get(fields, field));
}

/* If the default would exceed the ceiling, whichever of the two was not given is moved to match the other. */
static int read_limit(const struct limit_option *limit, struct sandbox_spec *defaults,
		      struct sandbox_spec *ceilings, const struct options *options, struct error *error)
{
	if (!option_value(options, limit->default_option) && !option_value(options, limit->ceiling_option))
		return 0;
	struct field_set default_set = { sandbox_spec_fields, defaults };
	struct field_set ceiling_set = { sandbox_spec_fields, ceilings };
	if (set_number(options, limit->default_option, limit->parse, limit->field, default_set, error) < 0 ||
	    set_number(options, limit->ceiling_option, limit->parse, limit->field, ceiling_set, error) < 0)
		return -1;
	if (number_in(defaults, limit->field) <= number_in(ceilings, limit->field))
		return 0;
	if (!option_value(options, limit->ceiling_option))
		return set_number(options, limit->default_option, limit->parse, limit->field, ceiling_set,
				  error);
	if (!option_value(options, limit->default_option))
		return set_number(options, limit->ceiling_option, limit->parse, limit->field, default_set,
				  error);
	error_set(error, ERROR_INVALID, "%s is only %s", options->origins[limit->ceiling_option],
		  option_value(options, limit->ceiling_option));
	return option_blame(options, limit->default_option, option_value(options, limit->default_option),
			    error);
}

static int read_limits(struct setup *setup, const struct options *options, struct error *error)
{
	struct sandbox_spec ceilings = sandbox_spec_defaults;
	ceilings.limits = (struct limits){
		.memory_bytes = 64ULL << 30, .disk_bytes = 1ULL << 40, .cpu_millis = 64000, .processes = 16384
	};
	for (size_t i = 0; i < LENGTH(limit_options); i++)
		if (read_limit(&limit_options[i], &setup->spec, &ceilings, options, error) < 0)
			return -1;
	setup->ceilings = ceilings.limits;
	return 0;
}

/* NULL unless @text is NAME:PATH, perhaps with a colon and settings after it. */
static json_t *parse_volume(const char *text)
{
	g_auto(GStrv) parts = g_strsplit(text, ":", 3);
	if (g_strv_length(parts) < 2)
		return NULL;
	g_autoptr(json_t) mount = json_pack("{ss ss}", "volume", parts[0], "path", parts[1]);
	g_auto(GStrv) settings = g_strsplit(parts[2] ?: "", ",", 0);
	for (char **setting = settings; *setting; setting++) {
		if (g_str_has_prefix(*setting, "subpath="))
			json_object_set_new(mount, "subpath", text_or_null(strchr(*setting, '=') + 1));
		else if (g_ascii_strcasecmp(*setting, "ro") == 0)
			json_object_set_new(mount, "read_only", json_true());
		else if (g_ascii_strcasecmp(*setting, "rw") != 0)
			return NULL;
	}
	return g_steal_pointer(&mount);
}

static int read_volumes(struct field_set spec, const struct options *options, struct error *error)
{
	g_autoptr(json_t) mounts = json_array();
	for (const char *const *given = option_values(options, OPTION_VOLUME); *given; given++) {
		g_autoptr(json_t) fields = json_pack("{sO}", "volumes", mounts);
		error_set(error, ERROR_INVALID,
			  "expected NAME:PATH, and perhaps :ro, :subpath=DIR or :ro,subpath=DIR");
		if (json_array_append_new(mounts, parse_volume(*given)) < 0 ||
		    fields_read(fields, &spec, 1, error) < 0)
			return option_blame(options, OPTION_VOLUME, *given, error);
	}
	return 0;
}

static int read_spec(struct setup *setup, const struct options *options, struct error *error)
{
	struct sandbox_spec *spec = &setup->spec;
	*spec = sandbox_spec_defaults;
	struct field_set set = { sandbox_spec_fields, spec };
	if (read_limits(setup, options, error) < 0 || read_volumes(set, options, error) < 0 ||
	    set_number(options, OPTION_IDLE_TIMEOUT, option_number, "idle_timeout", set, error) < 0 ||
	    set_number(options, OPTION_LIFETIME, option_number, "lifetime", set, error) < 0)
		return -1;
	spec->snapshot = g_strdup(option_value(options, OPTION_SNAPSHOT));
	spec->image = g_strdup(option_value(options, OPTION_IMAGE));
	const char *language = option_value(options, OPTION_LANGUAGE);
	if (language && !(spec->language = language_named(language, error)))
		return -1;
	return read_environment(spec, options, error);
}

/* What follows @folder in @path, if it is that folder or lies within it; else NULL. */
static const char *path_within(const char *path, const char *folder)
{
	size_t length = g_str_equal(folder, "/") ? 0 : strlen(folder);
	return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/') ? path + length
											    : NULL;
}

static int check_target(const char *target, const GArray *mounts, struct error *error)
{
	/* Nothing may be mounted on or above these paths, nor beneath those marked `closed`. */
	static const struct {
		const char *path;
		bool closed;
	} own[] = {
		{ "/proc", true },      { "/dev", true }, { "/sys", true },  { SANDBOX_RUNTIME, true },
		{ SANDBOX_CODE, true }, { "/bin", true }, { "/sbin", true }, { "/lib", true },
		{ "/lib64", true },     { "/usr/bin" },   { "/etc/passwd" }, { SANDBOX_HOME "/." },
	};
	for (size_t i = 0; i < LENGTH(own); i++) {
		bool is_home = g_str_equal(target, SANDBOX_HOME);
		if ((!is_home && path_within(own[i].path, target)) ||
		    (own[i].closed && path_within(target, own[i].path)))
			return fail(error, ERROR_INVALID, "%s is the sandbox's own; mount elsewhere", target);
	}
	if (path_within(target, "/usr") && access(target, F_OK) < 0)
		return fail(error, ERROR_INVALID, "/usr is read-only, so %s cannot be made; mount elsewhere",
			    target);
	for (unsigned i = 0; i < mounts->len; i++)
		if (g_str_equal(target, g_array_index(mounts, struct host_mount, i).target))
			return fail(error, ERROR_INVALID, "something is already mounted at %s", target);
	return 0;
}

static int add_mount(struct setup *setup, const char *source, const char *target, bool writable,
		     struct error *error)
{
	cleanup_free char *real_source = realpath(source, NULL);
	if (!real_source)
		return fail_errno(error, "find %s", source);
	g_autofree char *plain_target = g_canonicalize_filename(target, SANDBOX_WORKSPACE);
	if (g_str_has_prefix(plain_target, "//"))
		memmove(plain_target, plain_target + 1, strlen(plain_target));
	if (check_target(plain_target, setup->config.mounts, error) < 0)
		return -1;
	if (g_str_equal(plain_target, SANDBOX_WORKSPACE) && !g_file_test(real_source, G_FILE_TEST_IS_DIR))
		return fail(error, ERROR_INVALID, "it is not a folder");

	struct host_mount mount = {
		.source = g_string_chunk_insert(setup->strings, real_source),
		.target = g_string_chunk_insert(setup->strings, plain_target),
		.writable = writable,
	};
	g_array_append_val(setup->config.mounts, mount);
	return 0;
}

static int parse_mount(struct setup *setup, const char *text, struct error *error)
{
	g_auto(GStrv) parts = g_strsplit(text, ":", 0);
	unsigned count = g_strv_length(parts);
	bool writable = count == 3 && g_ascii_strcasecmp(parts[2], "rw") == 0;
	if (count < 2 || count > 3 || !parts[1][0] ||
	    (count == 3 && !writable && g_ascii_strcasecmp(parts[2], "ro") != 0))
		return fail(error, ERROR_INVALID, "expected HOST:GUEST, HOST:GUEST:ro or HOST:GUEST:rw");
	return add_mount(setup, parts[0], parts[1], writable, error);
}

static int read_mounts(struct setup *setup, const struct options *options, struct error *error)
{
	const char *workspace = option_value(options, OPTION_WORKSPACE);
	if (workspace && add_mount(setup, workspace, SANDBOX_WORKSPACE, true, error) < 0)
		return option_blame(options, OPTION_WORKSPACE, workspace, error);
	for (const char *const *given = option_values(options, OPTION_MOUNT); *given; given++)
		if (parse_mount(setup, *given, error) < 0)
			return option_blame(options, OPTION_MOUNT, *given, error);
	return 0;
}

/* The key comes only from the environment, so that it shows in no process list. */
static int read_model(struct setup *setup, const struct options *options, struct error *error)
{
	const char *url = option_value(options, OPTION_MODEL_URL);
	if (!url)
		return 0;
	if (g_ascii_strncasecmp(url, "http://", 7) != 0 && g_ascii_strncasecmp(url, "https://", 8) != 0) {
		error_set(error, ERROR_INVALID, "expected an address such as http://127.0.0.1:8080/v1");
		return option_blame(options, OPTION_MODEL_URL, url, error);
	}
	const char *name = option_value(options, OPTION_MODEL);
	char *key = g_strstrip(g_string_chunk_insert(setup->strings, getenv("SANDLOT_MODEL_KEY") ?: ""));
	if (strpbrk(key, "\r\n") || (name && !g_utf8_validate(name, -1, NULL)))
		return fail(error, ERROR_INVALID, "SANDLOT_MODEL_KEY must be one line, and --model UTF-8");
	setup->config.model = (struct model){ url, name, key[0] ? key : NULL, options->execute_task };
	return 0;
}

static char *choose_state_dir(const struct options *options)
{
	if (options->scope & (FOR_SERVER | FOR_MCP))
		return server_state_dir(options);
	/*
	 * For files that last only as long as their run. /var/tmp is on disk, unlike /tmp on many hosts, and
	 * is not on a network, as a home may be.
	 */
	return g_strdup_printf("/var/tmp/sandlot-%u", geteuid());
}

int setup_from_options(struct setup *setup, const struct options *options, struct error *error)
{
	setup->strings = g_string_chunk_new(256);
	g_autofree char *default_state_dir = choose_state_dir(options);
	const char *state_dir = option_value(options, OPTION_STATE_DIR);
	setup->config = (struct engine_config){
		.state_dir = g_string_chunk_insert(setup->strings, state_dir ? state_dir : default_state_dir),
		.mounts = g_array_new(FALSE, FALSE, sizeof(struct host_mount)),
		.python = option_value(options, OPTION_PYTHON),
		.backend_settings.podman_runtime = option_value(options, OPTION_PODMAN_RUNTIME),
		.use_cgroups = true,
	};

	if (backends_from_options(&setup->config, setup->strings, options, error) < 0)
		return -1;
	if (read_spec(setup, options, error) < 0 || read_network(setup, options, error) < 0 ||
	    read_mounts(setup, options, error) < 0 || read_model(setup, options, error) < 0)
		return -1;
	setup->config.limits = setup->spec.limits;
	/*
	 * Images outlast a run, so every command uses those in the server's state directory. Preparing for
	 * images takes time, so a command that cannot need one skips it.
	 */
	if (setup->spec.image || setup->spec.snapshot || setup->spec.volumes ||
	    options->scope & (FOR_SERVER | FOR_BATCH | FOR_MCP)) {
		/* The static program cannot ask the name service for a home. */
		bool has_home =
			g_strcmp0(g_getenv("HOME"), "") > 0 || g_strcmp0(g_getenv("XDG_STATE_HOME"), "") > 0;
		g_autofree char *home =
			has_home ? server_state_dir(options) : g_strdup(setup->config.state_dir);
		setup->config.images_home = g_string_chunk_insert(setup->strings, home);
	}
	if (option_value(options, OPTION_INSTALLABLE))
		setup->config.installable = option_list(options, OPTION_INSTALLABLE);
	return option_switch(options, OPTION_CGROUPS, &setup->config.use_cgroups, error);
}

char *server_state_dir(const struct options *options)
{
	const char *given = option_value(options, OPTION_STATE_DIR);
	if (given)
		return g_strdup(given);
	/* GLib would take an empty HOME for the current folder, which may be a project or the workspace. */
	if (g_strcmp0(g_getenv("HOME"), "") == 0)
		g_unsetenv("HOME");
	return g_build_filename(g_get_user_state_dir(), "sandlot", NULL);
}

void setup_clear(struct setup *setup)
{
	sandbox_spec_clear(&setup->spec);
	g_clear_pointer(&setup->config.installable, g_strfreev);
	g_clear_pointer(&setup->config.network.login_keys, g_strfreev);
	g_clear_pointer(&setup->config.mounts, g_array_unref);
	g_clear_pointer(&setup->strings, g_string_chunk_free);
}

char *setup_path_inside(const struct setup *setup, const char *host_path)
{
	cleanup_free char *path = realpath(host_path, NULL);
	for (unsigned i = 0; path && i < setup->config.mounts->len; i++) {
		const struct host_mount *mount = &g_array_index(setup->config.mounts, struct host_mount, i);
		const char *rest = path_within(path, mount->source);
		if (rest)
			return g_strconcat(mount->target, rest, NULL);
	}
	return NULL;
}

int request_from_options(struct run_request *request, const struct options *options, struct error *error)
{
	request->door = DOOR_CLI;
	request->cwd = g_strdup(option_value(options, OPTION_CWD));
	request->install_missing = option_value(options, OPTION_INSTALL_MISSING) != NULL;
	request->agent_fallback = option_value(options, OPTION_AGENT_FALLBACK) != NULL;
	request->expect = g_strdupv((char **)option_values(options, OPTION_EXPECT));
	struct field_set set = { run_request_fields, request };
	if (set_number(options, OPTION_MAX_STEPS, option_number, "max_steps", set, error) < 0)
		return -1;
	return set_number(options, OPTION_TIMEOUT, option_number, "timeout", set, error);
}
