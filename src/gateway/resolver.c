#include "gateway/resolver.h"

#include <resolv.h>
#include <string.h>

enum {
	QUERY_MAX_BYTES = 1500,
	ANSWER_MAX_BYTES = 32 << 10
};

struct query {
	const struct gateway_client *client;
	struct sockaddr_in sender;
	size_t question_end;
	ssize_t size;
	union {
		HEADER header;
		unsigned char bytes[QUERY_MAX_BYTES];
	};
};

static void send_answer(const struct query *query, const void *answer, size_t size)
{
	sendto(query->client->resolver_fd, answer, size, 0, (const struct sockaddr *)&query->sender,
	       sizeof(query->sender));
}

static void send_error(struct query *query, unsigned code)
{
	query->header = (HEADER){ .id = query->header.id,
				  .rd = query->header.rd,
				  .qr = 1,
				  .ra = 1,
				  .rcode = code,
				  .qdcount = htons(1) };
	send_answer(query, query->bytes, query->question_end);
}

static void forward_query(void *data)
{
	g_autofree struct query *query = data;
	g_autofree unsigned char *answer = g_malloc(ANSWER_MAX_BYTES);
	struct __res_state state = { 0 };
	int size = -1;
	if (res_ninit(&state) == 0) {
		size = res_nsend(&state, query->bytes, (int)query->size, answer, ANSWER_MAX_BYTES);
		res_nclose(&state);
	}
	if (size > 0 && size <= ANSWER_MAX_BYTES)
		send_answer(query, answer, (size_t)size);
	else
		send_error(query, ns_r_servfail);
}

static void send_lookup_hint(const struct gateway_client *client, const char *name)
{
	struct destination destination;
	if (!destination_parse(name, 443, &destination))
		return;
	struct remedy remedy = { 0 };
	g_autofree char *hint = gateway_client_explain_refusal(client, &destination, NULL, &remedy);
	if (client->policy.mode != NETWORK_NONE) {
		g_free(hint);
		hint = g_strdup_printf("The sandbox cannot look up %s or connect to it directly.",
				       destination.host);
		remedy.kind = REMEDY_OPEN_NETWORK;
	}
	gateway_client_send_hint(client, hint, &remedy);
}

void resolver_answer(struct gateway_client *client)
{
	g_autofree struct query *query = g_new0(struct query, 1);
	query->client = client;
	query->size = recvfrom(client->resolver_fd, query->bytes, sizeof(query->bytes), 0,
			       (struct sockaddr *)&query->sender, &(socklen_t){ sizeof(query->sender) });
	if (query->size < NS_HFIXEDSZ || query->header.qr || query->header.opcode != ns_o_query ||
	    ntohs(query->header.qdcount) != 1)
		return;
	char name[NS_MAXDNAME];
	int length = dn_expand(query->bytes, query->bytes + query->size, query->bytes + NS_HFIXEDSZ, name,
			       sizeof(name));
	if (length < 0 || NS_HFIXEDSZ + length + NS_QFIXEDSZ > query->size)
		return;
	query->question_end = NS_HFIXEDSZ + (size_t)length + NS_QFIXEDSZ;

	if (client->policy.mode != NETWORK_OPEN) {
		if (!g_str_has_suffix(name, ".arpa"))
			send_lookup_hint(client, name);
		send_error(query, ns_r_nxdomain);
	} else if (gateway_client_start_task(client, forward_query, query)) {
		query = NULL;
	} else {
		send_error(query, ns_r_servfail);
	}
}
