/* What the compiler knows of each target's cards. */
#pragma once

#include "runtime/base/error.h"

typedef struct sn_chip {
    const char *target;
    bool hopper;  /* it takes the TMA and wgmma loops */
    bool overlap; /* it has programmatic dependent launch */
    bool fp8;
    int shared; /* bytes of shared memory for a block; a multiprocessor has 1024 more */
    /* The rest is only for the cost model, and is that of the target's usual card. */
    int sms;
    double operations; /* 16-bit, a clock, of one multiprocessor in the target's loop */
    double peak;       /* the same for cuBLASLt */
    double bandwidth;  /* bytes a clock from the card's memory */
} sn_chip;

sn_status sn_chip_find(const sn_chip **out, const char *target, sn_error *err);

/* The target that suits a card best; NULL if none runs on it. */
const char *sn_chip_best(int capability);

/* The registers that a thread may have if `blocks` blocks are to share a multiprocessor. */
int sn_chip_registers(int threads, int blocks);
/* The same for the warpgroups of `m` rows, once the one that loads has lent them its own. */
int sn_chip_lent_registers(int m);
/* How many blocks with these needs fit on one, up to four. */
int sn_chip_resident(const sn_chip *chip, int threads, int registers, int shared);
