/* Each instance's table of services: choosing their ports, and starting, finding and stopping them. */
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "sandbox/services/port.h"
#include "sandbox/services/service.h"
#include "util/log.h"

enum {
	MAX_SERVICES = 32,
	DEFAULT_START_TIMEOUT_MS = 30000
};

static const char *const state_names[] = { "starting", "running", "restarting", "failed" };

const struct field service_option_fields[] = {
	{ "port", read_count, offsetof(struct service_options, port), 1, UINT16_MAX },
	{ "start_timeout", read_seconds, offsetof(struct service_options, start_timeout_ms), 0.001, 3600 },
	{ NULL },
};

typedef struct service service_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(service_t, service_unref)

static void *table_create(void)
{
	struct service_table *table = g_new0(struct service_table, 1);
	g_mutex_init(&table->lock);
	g_cond_init(&table->retired);
	table->services = g_ptr_array_new_with_free_func(service_unref);
	return table;
}

/* The slot is closed already: each service that needs it also holds a use of the instance. */
static void table_free(void *data)
{
	struct service_table *table = data;
	g_ptr_array_unref(table->services);
	g_cond_clear(&table->retired);
	g_mutex_clear(&table->lock);
	g_free(table);
}

static struct service_table *table_of(const struct sandbox_use *use)
{
	static const struct instance_data_kind kind = { table_create, table_free };
	return instance_data_get(use, &kind);
}

static const struct service *service_on_port(const struct service_table *table, uint32_t port)
{
	for (unsigned i = 0; i < table->services->len; i++) {
		const struct service *service = table->services->pdata[i];
		if (service->port == port && service->state != SERVICE_FAILED)
			return service;
	}
	return NULL;
}

static int assign_port(struct service *service, struct box *box, struct error *error)
{
	for (uint32_t port = SLOT_FIRST_PORT; !service->port && is_slot_port(port); port++)
		if (!service_on_port(service->table, port) && !port_is_listening(box, port))
			service->port = port;
	if (!service->port)
		return fail(error, ERROR_CONFLICT,
			    "ports %d-%d are all taken: stop a service, or give another `port`",
			    SLOT_FIRST_PORT, SLOT_FIRST_PORT + SLOT_PORTS - 1);
	const struct service *holder = service_on_port(service->table, service->port);
	if (holder)
		return fail(error, ERROR_CONFLICT,
			    "port %u is already taken by service %s; stop that first, or use another port",
			    service->port, holder->id);
	return 0;
}

static int add_to_table(struct service *service, struct box *box, uint32_t slot_base, struct error *error)
{
	struct service_table *table = service->table;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	if (table->services->len >= MAX_SERVICES)
		return fail(error, ERROR_CONFLICT, "a sandbox may have at most %d services: stop one",
			    MAX_SERVICES);
	if (assign_port(service, box, error) < 0)
		return -1;
	service->published = slot_base && is_slot_port(service->port);
	if (service->published && !table->slot)
		table->slot = slot_open(box, slot_base, error);
	if (service->published && !table->slot)
		return -1;
	g_ptr_array_add(table->services, g_atomic_rc_box_acquire(service));
	return 0;
}

/* The service must have retired. */
static void remove_from_table(struct service *service, const struct sandbox_use *use)
{
	g_mutex_lock(&service->table->lock);
	g_ptr_array_remove(service->table->services, service);
	g_mutex_unlock(&service->table->lock);
	if (service->process)
		background_remove(use, service->process);
}

static json_t *describe_service(const struct service *service)
{
	const struct slot *slot = service->published ? service->table->slot : NULL;
	unsigned host_port = slot ? slot_host_port(slot, service->port) : 0;
	return json_pack("{s:s,s:i,s:s,s:i,s:s?,s:o?,s:o?,s:o?}", "id", service->id, "port",
			 (int)service->port, "state", state_names[service->state], "restarts",
			 (int)service->restarts, "process",
			 service->process ? background_id(service->process) : NULL, "slot",
			 slot ? json_integer(slot_number(slot)) : NULL, "host_port",
			 slot ? json_integer(host_port) : NULL, "url",
			 slot ? json_sprintf("http://127.0.0.1:%u", host_port) : NULL);
}

static int check_request(const struct run_request *request, struct error *error)
{
	const struct {
		const char *name;
		bool given;
	} unsuited[] = {
		{ "context", request->context != NULL },         { "shell", request->shell != NULL },
		{ "expect", request->expect != NULL },           { "stream", request->stream },
		{ "install_missing", request->install_missing }, { "task", request->task != NULL },
		{ "agent_fallback", request->agent_fallback },
	};
	for (size_t i = 0; i < LENGTH(unsuited); i++)
		if (unsuited[i].given)
			return fail(error, ERROR_INVALID, "`%s` does not apply to a service",
				    unsuited[i].name);
	return run_request_check(request, error);
}

static json_t *start_with_id(const struct sandbox_use *use, const char *id, struct run_request *request,
			     const struct service_options *options, struct error *error)
{
	g_autoptr(service_t) service = g_atomic_rc_box_new(struct service);
	*service = (struct service){
		.table = table_of(use),
		.port = options->port,
		.start_timeout_ms = options->start_timeout_ms ?: DEFAULT_START_TIMEOUT_MS,
		.slot_base = options->slot_base,
		.request = *request,
		.log = g_string_new(NULL),
		.stop_fd = eventfd(0, EFD_CLOEXEC),
	};
	*request = (struct run_request)RUN_REQUEST_INIT;
	if (service->stop_fd < 0) {
		error_set_errno(error, "start the service");
		return NULL;
	}
	g_strlcpy(service->id, id, sizeof(service->id));
	if (check_request(&service->request, error) < 0 ||
	    add_to_table(service, use->view.box, options->slot_base, error) < 0)
		return NULL;

	if (service_launch(service, use, options->cancel_fd ?: -1, error) < 0 ||
	    service_supervise(service, use, error) < 0) {
		service_retire(service);
		remove_from_table(service, use);
		return NULL;
	}
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&service->table->lock);
	return describe_service(service);
}

json_t *service_start(const struct sandbox_use *use, struct run_request *request,
		      const struct service_options *options, struct error *error)
{
	g_autofree char *id = g_strdup_printf("svc%08x", g_random_int());
	return start_with_id(use, id, request, options, error);
}

static bool has_all_retired(const struct service_table *table)
{
	for (unsigned i = 0; i < table->services->len; i++)
		if (((const struct service *)table->services->pdata[i])->state != SERVICE_FAILED)
			return false;
	return true;
}

/* Waits for all services to retire, and returns references to those that were running when the box ended. */
static GPtrArray *list_ended_with_box(struct service_table *table)
{
	GPtrArray *ended_with_box = g_ptr_array_new_with_free_func((GDestroyNotify)service_unref);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	while (!has_all_retired(table))
		g_cond_wait(&table->retired, &table->lock);
	for (unsigned i = 0; i < table->services->len; i++) {
		struct service *service = table->services->pdata[i];
		if (service->ended_with_box && !service->stopping)
			g_ptr_array_add(ended_with_box, g_atomic_rc_box_acquire(service));
	}
	return ended_with_box;
}

void services_carry_over(const struct sandbox_use *ended, const struct sandbox_use *use,
			 struct attempt_log *attempts)
{
	g_autoptr(GPtrArray) services = list_ended_with_box(table_of(ended));
	for (unsigned i = 0; i < services->len; i++) {
		struct service *service = services->pdata[i];
		struct error error;
		struct run_request request = service_next_request(service);
		struct service_options options = { service->port, service->start_timeout_ms,
						   service->slot_base };
		g_autoptr(json_t) started = start_with_id(use, service->id, &request, &options, &error);
		if (started)
			continue;
		log_info("service_not_restarted", log_text("service", service->id));
		attempt_log_add_notice(attempts, "The service %s, on port %u, did not start again.",
				       service->id, service->port);
	}
}

json_t *services_list(const struct sandbox_use *use)
{
	struct service_table *table = table_of(use);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	json_t *list = json_array();
	for (unsigned i = 0; i < table->services->len; i++)
		json_array_append_new(list, describe_service(table->services->pdata[i]));
	return list;
}

static struct service *find_service(const struct sandbox_use *use, const char *id, struct error *error)
{
	struct service_table *table = table_of(use);
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
	for (unsigned i = 0; i < table->services->len; i++) {
		struct service *service = table->services->pdata[i];
		if (g_str_equal(service->id, id))
			return g_atomic_rc_box_acquire(service);
	}
	error_set(error, ERROR_NOT_FOUND, "there is no service '%.100s'%s", id,
		  sandbox_use_follows_loss(use) ? ": services end when their sandbox stops or is rebuilt"
						: "");
	return NULL;
}

json_t *service_describe(const struct sandbox_use *use, const char *id, struct error *error)
{
	g_autoptr(service_t) service = find_service(use, id, error);
	if (!service)
		return NULL;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&service->table->lock);
	return describe_service(service);
}

json_t *service_logs(const struct sandbox_use *use, const char *id, struct error *error)
{
	g_autoptr(service_t) service = find_service(use, id, error);
	if (!service)
		return NULL;
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&service->table->lock);
	service_collect_log(service);
	return text_to_json(service->log->str, service->log->len);
}

int service_stop(const struct sandbox_use *use, const char *id, struct error *error)
{
	g_autoptr(service_t) service = find_service(use, id, error);
	if (!service)
		return -1;
	g_mutex_lock(&service->table->lock);
	service->stopping = true;
	eventfd_write(service->stop_fd, 1);
	if (service->process)
		background_cancel(service->process);
	while (service->state != SERVICE_FAILED)
		g_cond_wait(&service->table->retired, &service->table->lock);
	g_mutex_unlock(&service->table->lock);
	remove_from_table(service, use);
	return 0;
}
