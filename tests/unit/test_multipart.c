/* The multipart/form-data reader. */
#include "http_fixture.h"

#include "http/multipart.h"

#define TYPE "multipart/form-data; boundary=X"
#define PART(parameters) "--X\r\nContent-Disposition: form-data; " parameters "\r\n\r\n"

struct feed {
	const char *rest;
	size_t step;
};

static ssize_t next_piece(void *context, const void **data, struct error *error G_GNUC_UNUSED)
{
	struct feed *feed = context;
	size_t size = strnlen(feed->rest, feed->step);
	*data = feed->rest;
	feed->rest += size;
	return (ssize_t)size;
}

/* "NAME|FILENAME|CONTENT;" for each part, then the error if there was one. */
static char *transcript(const char *type, const char *body, size_t step)
{
	struct error error;
	struct feed feed = { body, step };
	cleanup_multipart struct multipart *reader = multipart_new(type, next_piece, &feed, &error);
	GString *text = g_string_new(NULL);
	struct multipart_part part;
	int found = reader ? 1 : -1;
	while (found > 0 && (found = multipart_next(reader, &part, &error)) > 0) {
		if (g_str_equal(part.name, "skipped"))
			continue;
		g_autofree char *content = multipart_read_text(reader, 64, &error);
		if (content)
			g_string_append_printf(text, "%s|%s|%s;", part.name, part.filename ?: "-", content);
		else
			found = -1;
	}
	return g_string_free(g_string_append(text, found < 0 ? error.message : ""), FALSE);
}

/* The transcript must be @wanted, however the body is cut into pieces. */
static void expect(const char *type, const char *body, const char *wanted)
{
	for (size_t step = 1; step <= strlen(body) + 1; step += 1 + step / 64) {
		g_autofree char *text = transcript(type, body, step);
		assert_string_equal(text, wanted);
	}
}

static void parts_arrive_whole(void **state G_GNUC_UNUSED)
{
	expect(TYPE,
	       "preamble\r\n" PART("name=a") "1\r\n" PART("name=\"skipped\"") "zz\r\n" PART(
		       "name=\"b\"; filename=\"/d/e.txt\"") "\r\n--X--\r\n",
	       "a|-|1;b|/d/e.txt|;");
	expect(TYPE, PART("name=a") "--X\r\n--Xy\r\n--X-\r\n-\r\r\n--X--", "a|-|--X\r\n--Xy\r\n--X-\r\n-\r;");
	expect(TYPE, "--X \r\ncontent-type: a/b\r\ncontent-disposition:form-data;NAME=a\r\n\r\n1\r\n--X--",
	       "a|-|1;");
	expect(TYPE, "--X--\r\n", "");
}

static void the_boundary_is_found_among_other_parameters(void **state G_GNUC_UNUSED)
{
	expect("multipart/form-data; boundary=X; charset=utf-8", PART("name=a") "1\r\n--X--", "a|-|1;");
	expect("Multipart/Form-Data;a=\"; boundary=Y\"; Boundary=\"X\"", PART("name=a") "1\r\n--X--",
	       "a|-|1;");
	expect("multipart/form-data", "", "Content-Type must be multipart/form-data, with a boundary");
	expect(NULL, "", "Content-Type must be multipart/form-data, with a boundary");
}

static void file_names_are_read_as_each_client_writes_them(void **state G_GNUC_UNUSED)
{
	expect(TYPE, PART("filename=\"a\\\"b\\\\; name=c\"; name=f") "\r\n--X--", "f|a\"b\\; name=c|;");
	expect(TYPE, PART("name=f; filename=\"売上 100%+%22%0A\\d\\\"") "\r\n--X--",
	       "f|売上 100%+\"\n\\d\\|;");
	expect(TYPE, PART("name=f; filename=e; filename*=UTF-8''%C3%A9") "\r\n--X--", "f|é|;");
}

static void a_bad_body_is_refused(void **state G_GNUC_UNUSED)
{
	expect(TYPE, PART("name=a") "1\r\n" PART("name=b") "cut",
	       "a|-|1;the multipart body ends before its closing boundary");
	expect(TYPE, "--X\r\n\r\n1\r\n--X--", "a part has no Content-Disposition with a name");
	g_autofree char *filler = g_strnfill(MULTIPART_MAX_HEADER_BYTES, 'x');
	g_autofree char *long_header = g_strconcat("--X\r\nA: ", filler, "\r\n\r\n", NULL);
	g_autofree char *refusal = transcript(TYPE, long_header, 1000);
	assert_string_equal(refusal, "a part's headers are over the limit of 16384 bytes");
	g_autofree char *long_field = g_strconcat(PART("name=a"), filler, "\r\n--X--", NULL);
	expect(TYPE, long_field, "the field `a` is over the limit of 64 bytes");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(parts_arrive_whole),
		cmocka_unit_test(the_boundary_is_found_among_other_parameters),
		cmocka_unit_test(file_names_are_read_as_each_client_writes_them),
		cmocka_unit_test(a_bad_body_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
