#include "cache/archive.h"

#include <locale.h>

struct sn_archive sn_archive;

static void leave_locale(void *locale)
{
    uselocale(LC_GLOBAL_LOCALE);
    freelocale(locale);
}

sn_status sn_archive_load(sn_arena *arena, sn_error *err)
{
    static const char *const names[] = {SN_ARCHIVE_FUNCTIONS(SN_LIBRARY_NAME) NULL};
    static sn_library library = {"libarchive.so.13", "libarchive13", names, &sn_archive};
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);

    if (utf8) {
        uselocale(utf8);
        sn_arena_own(arena, utf8, leave_locale, NULL);
    }
    return sn_library_load(&library, err);
}

sn_status sn_archive_fail(struct archive *archive, const char *name, sn_error *err)
{
    const char *why = sn_archive.archive_error_string(archive);

    return sn_fail(err, SN_ERR_IO, "%s: %s", name, why ? why : "the archive is damaged");
}
