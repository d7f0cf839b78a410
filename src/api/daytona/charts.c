/*
 * Converts the engine's charts to Daytona's. Its schema takes only numbers for coordinates and only text for
 * a bar's value, and one wrong type fails the whole call. So a date becomes seconds since 1970, and a
 * category its position.
 */
#include "api/daytona/daytona.h"
#include "base/cleanup.h"

static void copy_fields(json_t *to, const json_t *from, json_type type, const char *const *names)
{
	for (; *names; names++) {
		json_t *value = json_object_get(from, *names);
		if (value && (type == JSON_REAL ? json_is_number(value) : json_typeof(value) == type))
			json_object_set(to, *names, value);
	}
}
#define copy_texts(to, from, ...)                                                                            \
	copy_fields((to), (from), JSON_STRING, (const char *const[]){ __VA_ARGS__, NULL })
#define copy_numbers(to, from, ...)                                                                          \
	copy_fields((to), (from), JSON_REAL, (const char *const[]){ __VA_ARGS__, NULL })

struct axis {
	bool of_dates;
	json_t *positions; /* by category */
};

static void axis_clear(struct axis *axis)
{
	json_decref(axis->positions);
}

/* @value as a number on @axis; or NULL if it has none, as in a gap in the data. */
static json_t *coordinate(const struct axis *axis, json_t *value)
{
	const char *text = json_string_value(value);
	if (!text)
		return json_is_number(value) ? json_incref(value) : NULL;
	if (!axis->of_dates) {
		if (!json_object_get(axis->positions, text))
			json_object_set_new(axis->positions, text,
					    json_integer((json_int_t)json_object_size(axis->positions)));
		return json_incref(json_object_get(axis->positions, text));
	}
	g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
	g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, utc);
	return time ? json_real((double)g_date_time_to_unix(time) + g_date_time_get_microsecond(time) / 1e6)
		    : NULL;
}

static struct axis convert_axis(json_t *to, const json_t *chart, const char *scale, const char *ticks,
				const char *labels)
{
	struct axis axis = { g_strcmp0(json_string_value(json_object_get(chart, scale)), "datetime") == 0,
			     json_object() };
	if (!json_object_get(chart, ticks))
		return axis;
	json_t *places = json_array(), *names = json_array();
	size_t index;
	json_t *tick;
	json_array_foreach(json_object_get(chart, ticks), index, tick) {
		const char *name =
			json_string_value(json_array_get(json_object_get(chart, labels), index)) ?: "";
		if (json_array_append_new(places, coordinate(&axis, tick)) < 0)
			continue;
		json_array_append_new(names, json_string(name));
		if (json_is_number(tick))
			json_object_set(axis.positions, name, tick);
	}
	json_object_set_new(to, ticks, places);
	json_object_set_new(to, labels, names);
	return axis;
}

static json_t *points_of(const json_t *points, const struct axis *x, const struct axis *y)
{
	json_t *kept = json_array();
	for (size_t i = 0; i < json_array_size(points); i++) {
		const json_t *point = json_array_get(points, i);
		json_array_append_new(kept, json_pack("[o o]", coordinate(x, json_array_get(point, 0)),
						      coordinate(y, json_array_get(point, 1))));
	}
	return kept;
}

static json_t *element_of(const json_t *element, const struct axis *x, const struct axis *y)
{
	json_t *to = json_object();
	copy_texts(to, element, "label", "group", "value", "type", "title", "x_label", "y_label", "png");
	copy_numbers(to, element, "angle", "radius", "min", "first_quartile", "median", "third_quartile",
		     "max");
	const json_t *value = json_object_get(element, "value"), *points = json_object_get(element, "points"),
		     *outliers = json_object_get(element, "outliers");
	if (json_is_number(value))
		json_object_set_new(to, "value", json_sprintf("%.15g", json_number_value(value)));
	if (points)
		json_object_set_new(to, "points", points_of(points, x, y));
	if (outliers)
		json_object_set_new(to, "outliers", json_array());
	for (size_t i = 0; i < json_array_size(outliers); i++)
		if (json_is_number(json_array_get(outliers, i)))
			json_array_append(json_object_get(to, "outliers"), json_array_get(outliers, i));
	return to;
}

static json_t *chart_of(const json_t *chart)
{
	json_t *to = json_object(), *elements = json_array();
	copy_texts(to, chart, "type", "title", "png", "x_label", "y_label", "x_scale", "y_scale");
	if (g_strcmp0(json_string_value(json_object_get(chart, "type")), "composite") == 0)
		json_object_set_new(to, "type", json_string("composite_chart"));
	cleanup_with(axis_clear) struct axis x =
		convert_axis(to, chart, "x_scale", "x_ticks", "x_tick_labels");
	cleanup_with(axis_clear) struct axis y =
		convert_axis(to, chart, "y_scale", "y_ticks", "y_tick_labels");
	size_t index;
	json_t *element;
	json_array_foreach(json_object_get(chart, "elements"), index, element)
		json_array_append_new(elements, element_of(element, &x, &y));
	json_object_set_new(to, "elements", elements);
	return to;
}

json_t *daytona_charts(const json_t *charts)
{
	json_t *converted = json_array();
	for (size_t i = 0; i < json_array_size(charts); i++)
		json_array_append_new(converted, chart_of(json_array_get(charts, i)));
	return converted;
}
