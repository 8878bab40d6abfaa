/* What the driver says of a card. Asking starts the driver, and makes no context. */
#pragma once

#include "runtime/base/error.h"

typedef struct sn_card {
    int ordinal, handle;
    char name[128];
    int capability; /* major * 10 + minor */
    int sms;
    int driver; /* its CUDA version: 13000 */
    size_t memory;
} sn_card;

/* Without a driver, or without that card, these give SN_ERR_NO_DEVICE. */
sn_status sn_card_count(int *out, sn_error *err);
sn_status sn_card_query(sn_card *out, int ordinal, sn_error *err);

/* The most that the card can do in a second at its highest clocks. */
typedef struct sn_limits {
    double flops; /* of dense 16-bit products */
    double bytes; /* to and from its memory */
} sn_limits;

sn_status sn_card_limits(sn_limits *out, const sn_card *card, sn_error *err);

/* Reads "cpu", "cuda" or "cuda:N" as an ordinal or SN_DEVICE_CPU. */
sn_status sn_card_parse(int *out, const char *text, sn_error *err);
