#include "builders/compiler/chip.h"

#include <string.h>
#include <sys/param.h>

#include "runtime/base/target.h"

enum { KB = 1024, MOST_RESIDENT = 4 };

/* Every 8.x card runs sm_80's code, so that keeps to the least shared memory among them. */
static const sn_chip chips[] = {
    {"sm_80", false, false, false, 99 * KB, 108, 2048, 2048, 1300},
    {"sm_86", false, false, false, 99 * KB, 82, 1024, 1024, 450},
    {"sm_89", false, false, true, 99 * KB, 128, 1024, 1024, 380},
    {"sm_90", false, true, true, 227 * KB, 132, 2600, 3700, 1700},
    {"sm_90a", true, true, true, 227 * KB, 132, 4096, 3700, 1700},
    {"sm_100", false, true, true, 227 * KB, 148, 2600, 7000, 3800},
    {"sm_120", false, true, true, 99 * KB, 170, 1024, 1024, 700},
};

sn_status sn_chip_find(const sn_chip **out, const char *target, sn_error *err)
{
    for (*out = chips; *out < chips + SN_COUNT(chips); ++*out)
        if (!strcmp((*out)->target, target))
            return SN_OK;
    sn_error_set(err, SN_ERR_UNSUPPORTED, "graphs do not compile for %s, only for", target);
    for (size_t i = 0; i < SN_COUNT(chips); i++)
        sn_error_append(err, "%s %s", i ? "," : "", chips[i].target);
    return SN_ERR_UNSUPPORTED;
}

const char *sn_chip_best(int capability)
{
    const char *best = NULL;
    sn_target target;
    int most = 0;

    for (size_t i = 0; i < SN_COUNT(chips); i++)
        if (sn_target_parse(&target, chips[i].target) && sn_target_fit(target, capability) > most)
            best = chips[i].target, most = sn_target_fit(target, capability);
    return best;
}

int sn_chip_registers(int threads, int blocks)
{
    /* Warps are dealt to four quarters, each with 512 registers a lane, given out by eights. */
    return MIN(255, 512 / howmany(threads / 32 * blocks, 4) / 8 * 8);
}

int sn_chip_lent_registers(int m)
{
    return m == 128 ? 232 : 160;
}

int sn_chip_resident(const sn_chip *chip, int threads, int registers, int shared)
{
    int blocks = MIN(MOST_RESIDENT, (chip->shared + KB) / (shared + KB));

    while (blocks && sn_chip_registers(threads, blocks) < registers)
        blocks--;
    return blocks;
}
