#include "cache/lease.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/base/file.h"
#include "runtime/base/path.h"

#define PREFIX "lease-"

int sn_lock_open(sn_arena *arena, const char *path)
{
    return sn_file_open(arena, path, O_RDWR | O_CREAT | O_APPEND);
}

static void remove_folder(void *item)
{
    sn_path_remove(item);
}

/* The gate is held so that no sweep meets the lease before its lock. */
static sn_status make_lease(sn_lease *lease, sn_arena *arena, const char *root, sn_error *err)
{
    unsigned long long nonce;
    const char *pins;

    if (getentropy(&nonce, sizeof nonce))
        return sn_fail_errno(err, "cannot name a folder in %s", root);
    lease->folder = sn_arena_printf(arena, "%s/scratch/" PREFIX "%016llx", root, nonce);
    pins = sn_path_join(arena, lease->folder, "pins");
    SN_TRY(sn_path_make_parents(pins, err));
    sn_arena_own(arena, (void *)lease->folder, remove_folder, NULL);
    if ((lease->pins = sn_lock_open(arena, pins)) < 0)
        return sn_fail_errno(err, "cannot write %s", pins);
    flock(lease->pins, LOCK_EX);
    return SN_OK;
}

sn_status sn_lease_take(sn_lease **out, sn_arena *arena, const char *root, sn_error *err)
{
    const char *gate = sn_path_join(arena, root, "gate");
    sn_lease *lease = SN_NEW(arena, sn_lease, 1);
    sn_status st;

    SN_TRY(sn_path_make_parents(gate, err));
    if ((lease->gate = sn_lock_open(arena, gate)) < 0)
        return sn_fail_errno(err, "cannot write %s", gate);
    if (!flock(lease->gate, LOCK_EX | LOCK_NB))
        sn_lease_sweep(NULL, arena, root);
    flock(lease->gate, LOCK_SH);
    if (!(st = make_lease(lease, arena, root, err)))
        *out = lease;
    flock(lease->gate, LOCK_UN);
    return st;
}

void sn_lease_pin(sn_lease *lease, const sn_digest *sha256)
{
    flock(lease->gate, LOCK_SH);
    sn_file_write_all(lease->pins, sha256->hex, sizeof sha256->hex, "", NULL);
    flock(lease->gate, LOCK_UN);
}

static void read_pins(sn_map *pinned, sn_arena *arena, const char *path)
{
    sn_buf list = {0};

    sn_file_read(&list, path, NULL);
    for (size_t at = 0; at < list.size; at += strlen(list.data + at) + 1) {
        char *hex = sn_arena_strdup(arena, list.data + at);

        *sn_map_slot(pinned, arena, hex) = hex;
    }
    sn_buf_free(&list);
}

void sn_lease_sweep(sn_map *pinned, sn_arena *arena, const char *root)
{
    const char *scratch = sn_path_join(arena, root, "scratch");
    DIR *leases = opendir(scratch);

    if (!leases)
        return;
    for (const struct dirent *entry; (entry = readdir(leases));) {
        const char *folder = sn_path_join(arena, scratch, entry->d_name);
        const char *pins = sn_path_join(arena, folder, "pins");
        int fd;

        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) != 0)
            continue;
        fd = open(pins, O_RDONLY | O_CLOEXEC);
        if (fd < 0 ? errno == ENOENT : !flock(fd, LOCK_SH | LOCK_NB))
            sn_path_remove(folder);
        else if (pinned)
            read_pins(pinned, arena, pins);
        if (fd >= 0)
            close(fd);
    }
    closedir(leases);
}

sn_status sn_lease_bar(sn_arena *arena, const char *root, sn_error *err)
{
    const char *gate = sn_path_join(arena, root, "gate");
    int fd = sn_lock_open(arena, gate);

    return fd < 0 || flock(fd, LOCK_EX) ? sn_fail_errno(err, "cannot lock %s", gate) : SN_OK;
}
