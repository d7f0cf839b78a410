/* This server's own state in the cluster, and how a request reached it. */
#include "cluster/internal.h"
#include "http/listen.h"
#include "http/proxy.h"

struct cluster *cluster_of(const struct http_call *call)
{
	const struct side *side = http_interceptor_context(call);
	return side ? side->cluster : NULL;
}

enum hop hop_of(const struct http_call *call)
{
	const struct side *side = http_interceptor_context(call);
	return side->faces_peers ? (enum hop)http_header(call, HTTP_PEER_HEADER)[0] : HOP_CLIENT;
}

const char *cluster_own_address(const struct cluster *cluster)
{
	g_autofree char *host = address_host(cluster->listen);
	return g_strcmp0(host, "0.0.0.0") == 0 || g_strcmp0(host, "::") == 0 ? NULL : cluster->listen;
}

bool cluster_is_draining(struct cluster *cluster)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	return cluster->is_draining || cluster->is_leaving;
}

bool cluster_is_closing(struct cluster *cluster)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&cluster->lock);
	return cluster->is_closing;
}

bool cluster_has_capacity(struct cluster *cluster)
{
	return !cluster_is_draining(cluster) && registry_has_capacity(cluster->api->registry);
}
