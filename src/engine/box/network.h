/*
 * The engine's side of sandbox networking. A box has only a loopback interface, on which the host holds two
 * sockets: a proxy's and a resolver's. One thread watches those of every box, and attaches a box to the
 * gateway (gateway/gateway.h) when either is used. Any thread may call.
 */
#pragma once

#include "backend/backend.h"
#include "engine/model/request.h"
#include "engine/model/result.h"

/* What the operator has decided. */
struct network_config {
	enum network_mode max_mode; /* the widest mode that a sandbox may have */
	char **operator_rules;   /* rules that any caller may use, and that open closed addresses; or NULL */
	bool caller_is_operator; /* true outside a server: a sandbox's own rules count as the operator's */
	char **login_keys;       /* API keys, by id or name, that may use index logins; "*"; or NULL */
};

/* Copies @config. Starts a thread. @mounts, of struct host_mount, are the host's folders in every sandbox. */
struct network *network_open(const struct network_config *config, const GArray *mounts, struct error *error);

/* Every attached box must have been destroyed. Accepts NULL. */
void network_close(struct network *network);

/*
 * Lets the boxes of @tenant use the host's logins for package indexes. With caller_is_operator, every box
 * may.
 */
void network_lend_logins(struct network *network, uint64_t tenant);

/* Calls network_lend_logins() if `login_keys` lists the API key of @tenant. @name may be NULL. */
void network_add_key(struct network *network, uint64_t tenant, const char *id, const char *name);

/* Fails with ERROR_DENIED if @spec asks for more than the operator permits. */
int network_check(const struct network *network, const struct sandbox_spec *spec, struct error *error);

/* Whether network_attach would give a box the whole network. */
bool network_would_open(const struct network *network, const struct sandbox_spec *spec);

/*
 * Gives @box the policy of @spec, less whatever network_check would refuse. The first call must come before
 * the box is shared. A later one that changes the policy cuts the connections under way. After a failure the
 * box reaches nothing.
 */
int network_attach(struct network *network, struct box *box, const struct sandbox_spec *spec,
		   struct error *error);

/*
 * Call before a run. If @request looks like an install, the gateway starts loading that tool's indexes while
 * the sandbox's own pip or npm starts up. An open box whose gateway has died gets its interface back.
 */
void network_prepare_run(struct box *box, const struct run_request *request);

/*
 * Returns the hint for the latest fault or refusal of @box since @since_us, which the caller frees, and sets
 * *@remedy; or NULL. A fault comes before a refusal.
 */
char *network_refusal(struct box *box, int64_t since_us, struct remedy *remedy);

/* If the gateway or an index failed @box since @since_us, says so in the hint and the cause of @result. */
void network_report_fault(struct box *box, int64_t since_us, struct run_result *result);

/* The notice that @box was refused since @since_us because its name budget is spent; or NULL. */
const char *network_notice(struct box *box, int64_t since_us);
