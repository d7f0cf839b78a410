/* The native API's handlers, by the file that has them. */
#pragma once

#include "net/http.h"

/* runs.c */
http_handler route_run_once, route_run;

/* sandboxes.c */
http_handler route_create_sandbox, route_list_sandboxes, route_get_sandbox, route_update_sandbox,
	route_delete_sandbox, route_stop_sandbox, route_start_sandbox;

/* contexts.c */
http_handler route_create_context, route_list_contexts, route_list_shells, route_interrupt_context,
	route_restart_context, route_delete_context;

/* services.c */
http_handler route_start_service, route_list_services, route_get_service, route_service_logs,
	route_stop_service, route_get_preview;

/* keys.c */
http_handler route_create_key, route_list_keys, route_revoke_key;

/* health.c */
http_handler route_health, route_metrics;
