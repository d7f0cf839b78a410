#include "engine/pool.h"

#include <string.h>

#include "backend/process.h"

struct pool {
	struct backend *backend;
	struct limits limits;
	unsigned size;
	GThread *filler;

	GMutex lock;
	GCond changed;
	GQueue ready;
	uint64_t tenant;
	bool wants_workers;
	bool failing; /* the filler rests until the next caller comes */
	bool closing;
};

static void *fill(void *user)
{
	struct pool *pool = user;
	const struct backend_ops *ops = pool->backend->ops;
	g_mutex_lock(&pool->lock);
	while (!pool->closing) {
		if (pool->failing || pool->ready.length >= pool->size) {
			g_cond_wait(&pool->changed, &pool->lock);
			continue;
		}
		uint64_t tenant = pool->tenant;
		bool wants_worker = pool->wants_workers;
		g_mutex_unlock(&pool->lock);

		struct error error;
		struct box *box =
			ops->create(pool->backend, &(struct box_order){ .limits = pool->limits }, &error);
		if (box && wants_worker)
			ops->prepare_worker(box, tenant);

		g_mutex_lock(&pool->lock);
		pool->failing = !box;
		if (box)
			g_queue_push_tail(&pool->ready, box);
	}
	g_mutex_unlock(&pool->lock);
	return NULL;
}

struct pool *pool_new(struct backend *backend, const struct limits *limits, unsigned size)
{
	struct pool *pool = g_new(struct pool, 1);
	*pool = (struct pool){ .backend = backend, .limits = *limits, .size = size };
	g_mutex_init(&pool->lock);
	g_cond_init(&pool->changed);
	if (size > 0)
		pool->filler = g_thread_new("pool", fill, pool);
	return pool;
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;
	g_mutex_lock(&pool->lock);
	pool->closing = true;
	g_cond_signal(&pool->changed);
	g_mutex_unlock(&pool->lock);
	if (pool->filler)
		g_thread_join(pool->filler);
	g_queue_clear_full(&pool->ready, (GDestroyNotify)pool->backend->ops->destroy);
	g_cond_clear(&pool->changed);
	g_mutex_clear(&pool->lock);
	g_free(pool);
}

static struct box *take_ready(struct pool *pool, uint64_t tenant, bool wants_worker)
{
	g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&pool->lock);
	pool->tenant = tenant;
	pool->wants_workers = wants_worker;
	pool->failing = false;
	g_cond_signal(&pool->changed);

	struct box *box;
	while ((box = g_queue_pop_head(&pool->ready)) && box_is_dead(box))
		box_ops(box)->destroy(box);
	return box;
}

struct box *pool_take(struct pool *pool, const struct box_order *order, uint64_t tenant, bool wants_worker,
		      struct error *error)
{
	struct box *box = !order->kept_name && !order->image && !order->draft_name && !order->volumes &&
					  memcmp(&order->limits, &pool->limits, sizeof(pool->limits)) == 0
				  ? take_ready(pool, tenant, wants_worker)
				  : NULL;
	return box ? box : pool->backend->ops->create(pool->backend, order, error);
}
