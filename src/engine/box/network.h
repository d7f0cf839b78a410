/*
 * Sandboxes' ways out. A box has nothing but a loopback, on which the host holds a proxy's socket and a
 * resolver's. One thread watches those of every box, and hands them to the gateway (gateway/gateway.h) when
 * they are first used. Any thread may call.
 */
#pragma once

#include "backend/backend.h"
#include "engine/model/request.h"
#include "engine/model/result.h"

/* What the operator has decided. */
struct network_config {
	enum network_mode most;
	char **named; /* rules that any caller may ask for, and that open closed addresses; or NULL */
	bool caller_is_operator;
	char **login_keys; /* the ids or names of further API keys that are lent index logins, or "*"; or NULL
			    */
};

/* Copies @config. Starts a thread. @mounts, of struct host_mount, are the host's folders in every sandbox. */
struct network *network_open(const struct network_config *config, const GArray *mounts, struct error *error);

/* Every attached box must have been destroyed. Accepts NULL. */
void network_close(struct network *network);

/* Lends the host's index logins to the boxes of @tenant. Where the caller is the operator, every box has
 * them. */
void network_lend_logins(struct network *network, uint64_t tenant);

/* The same, if `login_keys` names the API key of @tenant. @name may be NULL. */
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
 * Before a run. If @request looks like an install, has the host's tool asked for its indexes while the
 * sandbox's starts. An open box whose gateway has died gets its interface back.
 */
void network_foresee(struct box *box, const struct run_request *request);

/* Says what @box was last refused since @since_us, and sets *@remedy; or NULL. The caller frees it. */
char *network_refusal(struct box *box, int64_t since_us, struct remedy *remedy);

/* If the gateway or an index has failed @box since @since_us, says so in the hint and the cause of @result.
 */
void network_blame(struct box *box, int64_t since_us, struct run_result *result);

/* The notice that @box has found its indexes closed since @since_us; or NULL. */
const char *network_notice(struct box *box, int64_t since_us);
