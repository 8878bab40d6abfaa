/* What the driver says of a card. Asking starts the driver, and makes no context. */
#pragma once

#include "runtime/base/error.h"

typedef struct sn_card {
    int ordinal;
    char name[128];
    int capability; /* major * 10 + minor */
    int sms;
    int driver; /* its CUDA version: 13000 */
    size_t memory;
    double clock;     /* the multiprocessors' highest, in Hz */
    double bandwidth; /* of its memory, in bytes a second */
} sn_card;

/* Without a driver, or without that card, these give SN_ERR_NO_DEVICE. */
sn_status sn_card_count(int *out, sn_error *err);
sn_status sn_card_query(sn_card *out, int ordinal, sn_error *err);

/* Reads "cpu", "cuda" or "cuda:N" as an ordinal or SN_DEVICE_CPU. */
sn_status sn_card_parse(int *out, const char *text, sn_error *err);
