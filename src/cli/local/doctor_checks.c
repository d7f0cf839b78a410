#include "cli/local/doctor_checks.h"

#include <string.h>

#include "base/layout.h"
#include "engine/box/launch.h"

#define CGROUP_REMEDY                                                                                                     \
	"Start Sandlot in a delegated cgroup: `systemd-run --user --scope -p Delegate=yes sandlot …`, or as a service " \
	"with Delegate=yes."

struct doctor {
	struct engine *engine;
	const struct sandbox_spec *spec;
	struct backend_facts facts;
	json_t *checks;
};

enum status {
	STATUS_OK,
	STATUS_WEAK,
	STATUS_MISSING
};

static void add_check(const struct doctor *doctor, const char *group, const char *name, enum status status,
		      const char *detail, const char *remedy)
{
	static const char *const words[] = { "ok", "weak", "missing" };
	json_array_append_new(doctor->checks,
			      json_pack("{ss ss ss so so}", "group", group, "name", name, "status",
					words[status], "detail", text_or_null(detail), "remedy",
					text_or_null(remedy)));
}

/* Runs @fields, a one-shot request as in a batch, and takes it over. */
static struct run_result try_request(const struct doctor *doctor, json_t *fields)
{
	g_autoptr(json_t) object = fields;
	struct error error;
	struct run_result result = RUN_RESULT_INIT;
	cleanup_request struct run_request request = RUN_REQUEST_INIT;
	cleanup_spec struct sandbox_spec spec = sandbox_spec_copy(doctor->spec);
	struct field_set sets[] = { { run_request_fields, &request }, { sandbox_spec_fields, &spec } };
	if (fields_read(object, sets, G_N_ELEMENTS(sets), &error) < 0 ||
	    engine_run(doctor->engine, 0, &spec, &request, &(struct run_io){ RUN_IO_INIT }, &result, &error) <
		    0)
		result_set_unavailable(&result, &error);
	return result;
}

/* Each probe is shell text that succeeds only behind its wall. */
static const struct {
	const char *name;
	const char *probe;
	const char *detail;
	const char *gvisor_probe; /* replaces @probe under gVisor, if set */
} walls[] = {
	{ "namespaces",
	  "[ $UID = 1000 ] && [ $PPID = 1 ] && [ $(wc -l </proc/self/uid_map) = 1 ] && [ $HOSTNAME = sandlot ]",
	  "own user, mount, PID, network, IPC, UTS and cgroup namespaces" },
	{ "filesystem", "! [ -w /usr ] && ! [ -e /etc/shadow ] && [ -w /workspace ]",
	  "the host's /usr, read-only, and nothing of yours" },
	{ "capabilities", "[ $(grep -cE '^Cap(Eff|Bnd):\\s*0+$|^NoNewPrivs:\\s*1' /proc/self/status) = 3 ]",
	  "none, and none to be gained", "[ $(grep -cE '^Cap(Eff|Bnd):\\s*0+$' /proc/self/status) = 2 ]" },
	{ "seccomp", "grep -qE '^Seccomp:\\s*2' /proc/self/status && ! ulimit -x 1",
	  "an allow-list of system calls", "grep -qE '^Seccomp:\\s*2' /proc/self/status && ! ulimit -m 1" },
};

static void check_gvisor(const struct doctor *doctor)
{
	cleanup_result struct run_result result =
		try_request(doctor, json_pack("{ss}", "command", "ls -d /usr"));
	bool works = result.outcome == OUTCOME_OK;
	add_check(doctor, "walls", "gvisor", works ? STATUS_OK : STATUS_WEAK,
		  works ? "a kernel of the sandbox's own"
			: "a kernel of the sandbox's own, but too old for this `ls` and `stat`",
		  works ? NULL : "Install a current runsc.");
}

static bool check_walls(const struct doctor *doctor)
{
	bool all_hold = true;
	for (size_t i = 0; i < LENGTH(walls); i++) {
		const char *probe = doctor->facts.in_gvisor && walls[i].gvisor_probe ? walls[i].gvisor_probe
										     : walls[i].probe;
		cleanup_result struct run_result result =
			try_request(doctor, json_pack("{ss}", "command", probe));
		bool holds = result.outcome == OUTCOME_OK;
		all_hold &= holds;
		add_check(doctor, "walls", walls[i].name, holds ? STATUS_OK : STATUS_MISSING,
			  holds ? walls[i].detail : "its probe failed",
			  holds ? NULL : "Do not run untrusted code here; please report this as a bug.");
	}
	if (doctor->facts.in_gvisor) {
		check_gvisor(doctor);
		return all_hold;
	}
	int version = doctor->facts.landlock_version;
	g_autofree char *detail = g_strdup_printf("version %d", version);
	add_check(doctor, "walls", "landlock", version ? STATUS_OK : STATUS_WEAK,
		  version ? detail : "not in this kernel; the other walls stand",
		  version ? NULL : "Use Linux 5.19 or later, with landlock in its lsm= boot option.");
	return all_hold;
}

/* Each flood is bounded, in case its limit does not hold. */
static void check_limit(const struct doctor *doctor, const char *name, json_t *flood, enum limit limit,
			enum status strength, const char *detail, const char *remedy)
{
	cleanup_result struct run_result result = try_request(doctor, flood);
	if (result.limit == limit)
		add_check(doctor, "limits", name, strength, detail, strength == STATUS_OK ? NULL : remedy);
	else
		add_check(doctor, "limits", name, STATUS_MISSING, "a small flood went unstopped", remedy);
}

#define PROCESS_FLOOD "sh -c 'for i in 1 2 3 4 5 6 7 8; do sleep 5 & done'"

static void check_gvisor_processes(const struct doctor *doctor)
{
	cleanup_result struct run_result result =
		try_request(doctor, json_pack("{ss si}", "command", "! " PROCESS_FLOOD, "processes", 4));
	bool holds = result.outcome == OUTCOME_OK;
	add_check(doctor, "limits", "processes", holds ? STATUS_WEAK : STATUS_MISSING,
		  holds ? "enforced by gVisor, which counts no refusals, so a result may not name this limit"
			: "a small flood went unstopped",
		  holds ? NULL : "Install a current runsc.");
}

static void check_limits(const struct doctor *doctor)
{
	const struct backend_facts *facts = &doctor->facts;
	g_autofree char *by_cgroup =
		g_strdup_printf("enforced by the kernel (cgroup v%d)", facts->cgroup_version);
	check_limit(doctor, "time", json_pack("{ss sf}", "command", "sleep 5", "timeout", 0.01), LIMIT_TIME,
		    STATUS_OK, "kept by the guest, and by the host", "Please report this as a bug.");
	bool kernel_counts = facts->cgroup_version && !facts->in_gvisor;
	const char *polled =
		facts->in_gvisor
			? "polled from outside, with 64 MiB more for gVisor; a breach kills every process"
			: "polled from outside, so a burst can overshoot; kernel memory is not counted";
	check_limit(doctor, "memory",
		    json_pack("{ss si}", "command",
			      "{ head -c 128M /dev/zero && sleep 5; } | tail -c 128M >/dev/null", "memory_mb",
			      32),
		    LIMIT_MEMORY, kernel_counts ? STATUS_OK : STATUS_WEAK, kernel_counts ? by_cgroup : polled,
		    facts->cgroup_version ? NULL : CGROUP_REMEDY);
	if (facts->in_gvisor)
		check_gvisor_processes(doctor);
	else
		check_limit(
			doctor, "processes",
			json_pack("{ss si}", "command", PROCESS_FLOOD "; sleep 0.3; true", "processes", 4),
			LIMIT_PROCESSES, STATUS_OK,
			facts->cgroup_version ? by_cgroup : "enforced by the kernel (RLIMIT_NPROC)",
			CGROUP_REMEDY);
	check_limit(doctor, "disk",
		    json_pack("{ss si}", "command",
			      "for f in a b c d; do head -c 1M /dev/zero >$f; done; sleep 5", "disk_mb", 2),
		    LIMIT_DISK, STATUS_WEAK,
		    "each file is capped by the kernel; the total is polled, so a burst can overshoot",
		    "For a hard cap, put the state directory on a filesystem of its own.");
	add_check(doctor, "limits", "cpu", facts->cgroup_limits_cpu ? STATUS_OK : STATUS_WEAK,
		  facts->cgroup_limits_cpu ? by_cgroup
					   : "by pinning to whole processors, so fractions are rounded up",
		  facts->cgroup_limits_cpu ? NULL : CGROUP_REMEDY);
}

static void check_language(const struct doctor *doctor, const struct language *language)
{
	cleanup_result struct run_result result = try_request(
		doctor, json_pack("{ss ss}", "language", language->name, "code", language->test_program));
	g_autofree char *printed = capture_tail(&result.output[STREAM_STDOUT]);
	g_autofree char *error_output = capture_tail(&result.output[STREAM_STDERR]);
	if (!g_str_equal(printed, "42\n")) {
		g_autofree char *remedy = g_strjoin(" ", "sudo apt install", language->needs[0].package,
						    language->needs[1].package, NULL);
		add_check(doctor, "languages", language->name, STATUS_MISSING,
			  error_output[0] ? g_strchomp(error_output) : result.hint, remedy);
		return;
	}
	const json_t *attempt = json_array_get(result.attempts, json_array_size(result.attempts) - 1);
	bool warm = g_strcmp0(json_string_value(json_object_get(attempt, "method")), "warm") == 0;
	if (language->starts_warm && !warm && !doctor->facts.always_cold)
		add_check(doctor, "languages", language->name, STATUS_WEAK, "runs, but always starts cold",
			  "Use Python 3.9 or later, with its ctypes module.");
	else
		add_check(doctor, "languages", language->name, STATUS_OK,
			  warm ? "runs, and starts warm" : "runs", NULL);
}

#define PROXY_PORT_TEXT G_STRINGIFY(SANDBOX_PROXY_PORT)

/*
 * Nothing here leaves the host: the gateway only has to answer, and the interface only to appear. An old
 * gVisor fails a read that should have waited, so that is tried again.
 */
static void check_network(const struct doctor *doctor)
{
	static const struct {
		const char *name;
		const char *mode;
		const char *probe;
		const char *detail;
		const char *remedy; /* NULL to give the run's hint instead */
	} probes[] = {
		{ "gateway", "none",
		  "exec 3<>/dev/tcp/127.0.0.1/" PROXY_PORT_TEXT
		  " && printf 'GET / HTTP/1.1\\r\\n\\r\\n' >&3 && "
		  "until grep -q ' 403 ' <&3; do [ $? = 2 ] && ((tries++ < 500)) && sleep 0.01 || exit; done",
		  "answers, for package indexes and allowed hosts" },
		{ "pip", "none", "python3 -c 'import pip'", "is there, to install Python's packages",
		  "sudo apt install python3-pip" },
		{ "npm", "none", "[ -x \"$(type -P npm)\" ]", "is there, to install Node's packages",
		  "sudo apt install npm" },
		{ "open", "open", ": 3<>/dev/udp/" TAP_GATEWAY "/9", "carries TCP and UDP, through passt" },
	};
	for (size_t i = 0; i < LENGTH(probes); i++) {
		cleanup_result struct run_result result = try_request(
			doctor, json_pack("{ss ss}", "command", probes[i].probe, "network", probes[i].mode));
		bool works = result.outcome == OUTCOME_OK;
		add_check(doctor, "network", probes[i].name, works ? STATUS_OK : STATUS_MISSING,
		     works ? probes[i].detail : "cannot be used", works ? NULL : probes[i].remedy ?: result.hint);
	}
}

static bool check_backend(const struct doctor *doctor, const struct backend_entry *entry)
{
	doctor->engine->only_backend = entry;
	cleanup_result struct run_result trial = try_request(doctor, json_pack("{ss}", "command", "true"));
	if (trial.outcome != OUTCOME_OK) {
		bool key_refused = entry->backend && breaker_status(entry->breaker).key_refused;
		add_check(doctor, "back ends", entry->kind->name, STATUS_MISSING,
			  key_refused ? "answers, but refuses the key" : "cannot build a sandbox",
			  trial.hint);
		return false;
	}
	const char *caveat = backend_caveat(entry->backend);
	add_check(doctor, "back ends", entry->kind->name, caveat ? STATUS_WEAK : STATUS_OK,
		  "builds sandboxes", caveat);
	return true;
}

/* Returns the back end to examine further: the first local one that works, else the first remote one. */
static const struct backend_entry *check_backends(const struct doctor *doctor)
{
	const struct backend_entry *chosen = NULL;
	for (unsigned i = 0; i < doctor->engine->backend_count; i++) {
		const struct backend_entry *entry = &doctor->engine->backends[i];
		if (check_backend(doctor, entry) &&
		    (!chosen || chosen->kind->is_remote > entry->kind->is_remote))
			chosen = entry;
	}
	return chosen;
}

json_t *doctor_run_checks(struct setup *setup, bool *can_run)
{
	struct error error;
	setup->config.start_warm = true;
	struct doctor doctor = { .engine = engine_open(&setup->config, &error),
				 .spec = &setup->spec,
				 .checks = json_array() };
	if (!doctor.engine)
		add_check(&doctor, "back ends",
			  setup->config.backends[0] ? setup->config.backends[0]->name : "native",
			  STATUS_MISSING, "cannot build a sandbox", error.message);
	const struct backend_entry *entry = doctor.engine ? check_backends(&doctor) : NULL;
	*can_run = entry != NULL;
	if (entry) {
		doctor.engine->only_backend = entry;
		doctor.facts = backend_describe(entry->backend);
	}
	/* A remote back end's isolation is up to its service, so it is not probed. */
	if (entry && !entry->kind->is_remote) {
		*can_run = check_walls(&doctor);
		check_limits(&doctor);
		check_network(&doctor);
	}
	for (unsigned i = 0; entry && i < language_count; i++)
		check_language(&doctor, &languages[i]);
	engine_close(doctor.engine, true);
	return doctor.checks;
}
