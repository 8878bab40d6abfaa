/* s3://BUCKET/PREFIX, on AWS or anything that speaks its protocol. */
#include <openssl/hmac.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "cache/scheme.h"
#include "cache/schemes/aws.h"
#include "cache/url.h"

enum { MB = 1 << 20, MOST_WHOLE = 64 * MB, LEAST_PART = 16 * MB, MOST_PARTS = 10000 };

static void mix(unsigned char *key, const void *old, size_t size, const char *text)
{
    unsigned char next[SN_DIGEST_BYTES];

    HMAC(EVP_sha256(), old, (int)size, (const unsigned char *)text, strlen(text), next, NULL);
    memcpy(key, next, sizeof next);
}

static const char *signature_of(sn_arena *arena, const char *secret, const char *scope,
                                const char *text)
{
    const char *seed = sn_arena_printf(arena, "AWS4%s", secret), *hex = "";
    char *parts = sn_arena_strdup(arena, scope);
    unsigned char key[SN_DIGEST_BYTES];

    mix(key, seed, strlen(seed), strsep(&parts, "/"));
    while (parts)
        mix(key, key, sizeof key, strsep(&parts, "/"));
    mix(key, key, sizeof key, text);
    for (size_t i = 0; i < sizeof key; i++)
        hex = sn_arena_printf(arena, "%s%02x", hex, key[i]);
    return hex;
}

/* With the body's hash in the signature, the server refuses a body that changed on the way. */
static sn_status hash_body(sn_digest *out, const sn_request *request, sn_error *err)
{
    sn_hasher hasher;

    if (request->sha256 && sn_digest_parse(out, request->sha256))
        return SN_OK;
    sn_hasher_start(&hasher);
    if (request->text)
        sn_hasher_add(&hasher, request->text, strlen(request->text));
    else if (!sn_hasher_read(&hasher, request->fd, request->offset, request->size))
        return sn_fail_errno(err, "cannot read the file to upload");
    *out = sn_hasher_finish(&hasher);
    return SN_OK;
}

/* Signature version 4. This file builds its URLs in canonical form, with their queries sorted. */
static sn_status sign(sn_words *headers, sn_arena *arena, const sn_request *request,
                      const char *url, sn_error *err)
{
    const char *host = strstr(url, "://") + 3, *path = host + strcspn(host, "/");
    const char *query = path + strcspn(path, "?"), *names, *scope, *canonical;
    size_t first = headers->count;
    char date[sizeof "20270101T000000Z"];
    sn_buf signed_lines = {0};
    sn_aws_keys keys;
    sn_digest body;

    SN_TRY(sn_aws_keys_find(&keys, arena, request->net, err));
    if (!keys.id)
        return SN_OK;
    if (keys.token && !sn_url_is_private(url))
        return sn_fail(err, SN_ERR_DENIED,
                       "a session token is not sent over plain http; use https");
    SN_TRY(hash_body(&body, request, err));
    strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    sn_words_add(headers, arena, sn_arena_printf(arena, "host:%.*s", (int)(path - host), host));
    sn_words_add(headers, arena, sn_arena_printf(arena, "x-amz-content-sha256:%s", body.hex));
    sn_words_add(headers, arena, sn_arena_printf(arena, "x-amz-date:%s", date));
    if (keys.token)
        sn_words_add(headers, arena, sn_arena_printf(arena, "x-amz-security-token:%s", keys.token));
    for (size_t i = first; i < headers->count; i++)
        sn_buf_printf(&signed_lines, "%s\n", headers->items[i]);
    names = sn_arena_printf(arena, "host;x-amz-content-sha256;x-amz-date%s",
                            keys.token ? ";x-amz-security-token" : "");
    canonical =
        sn_arena_printf(arena, "%s\n%.*s\n%s\n%s\n%s\n%s",
                        request->method ? request->method : "GET", (int)(query - path), path,
                        query + (*query == '?'), sn_buf_text(&signed_lines), names, body.hex);
    sn_buf_free(&signed_lines);
    scope = sn_arena_printf(arena, "%.8s/%s/s3/aws4_request", date, sn_aws_region(arena));
    sn_words_add(
        headers, arena,
        sn_arena_printf(
            arena,
            "Authorization: AWS4-HMAC-SHA256 Credential=%s/%s, SignedHeaders=%s, Signature=%s",
            keys.id, scope, names,
            signature_of(arena, keys.secret, scope,
                         sn_arena_printf(arena, "AWS4-HMAC-SHA256\n%s\n%s\n%s", date, scope,
                                         sn_digest_of(canonical, strlen(canonical)).hex))));
    return SN_OK;
}

static void explain(sn_request *request, sn_error *err)
{
    const char *region = sn_http_header(request, "x-amz-bucket-region");
    sn_aws_keys keys;

    sn_aws_explain(request, err);
    if (region && strcmp(region, sn_aws_region(request->arena)) != 0)
        sn_error_append(err, "; the bucket is in %.50s, so set AWS_REGION to that", region);
    else if (request->code == 403 && !sn_aws_keys_find(&keys, request->arena, request->net, NULL))
        sn_error_append(err, keys.id ? "; without s3:ListBucket a missing file gives this too"
                                     : "; no AWS credentials were found in the variables, or for "
                                       "the profile that AWS_PROFILE names");
}

static sn_status locate(sn_address *out, sn_arena *arena, const char *url, sn_error *err)
{
    static const sn_service service = {sign, explain, "AWS_CA_BUNDLE"};
    const char *bucket = url + strlen("s3://"),
               *endpoint = sn_aws_endpoint(arena, "AWS_ENDPOINT_URL_S3");
    int length =
        (int)strspn(bucket, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_");
    const char *key = sn_url_escape(arena, bucket + length, "/"), *region = sn_aws_region(arena);

    if (!length || *key != '/')
        return sn_fail(err, SN_ERR_INVALID, "%s is not of the form s3://BUCKET/PATH",
                       sn_url_redact(arena, url));
    if (endpoint && !sn_url_is_remote(endpoint))
        return sn_fail(err, SN_ERR_INVALID, "the S3 endpoint must start with https:// or http://");
    *out = (sn_address){url, .service = &service};
    /* AWS's certificate does not cover a bucket's name that has a dot. */
    if (!endpoint && !memchr(bucket, '.', (size_t)length))
        out->url = sn_arena_printf(arena, "https://%.*s.s3.%s.amazonaws.com%s", length, bucket,
                                   region, key);
    else if (!endpoint)
        out->url = sn_arena_printf(arena, "https://s3.%s.amazonaws.com/%.*s%s", region, length,
                                   bucket, key);
    else
        out->url = sn_arena_printf(arena, "%s%s",
                                   sn_url_join(arena, sn_url_redact(arena, endpoint),
                                               sn_arena_printf(arena, "%.*s", length, bucket)),
                                   key);
    return SN_OK;
}

typedef struct multipart {
    sn_address to;
    const char *id;
} multipart;

static sn_address with_query(sn_arena *arena, sn_address address, const char *query)
{
    address.url = sn_arena_printf(arena, "%s?%s", address.url, query);
    return address;
}

static sn_address address_part(void *user, sn_arena *arena, size_t index)
{
    const multipart *upload = user;

    return with_query(arena, upload->to,
                      sn_arena_printf(arena, "partNumber=%zu&%s", index + 1, upload->id));
}

/* Completion can fail after its status line has gone out as 200. */
static sn_status check_completion(sn_request *request, sn_error *err)
{
    if (!sn_aws_field(request->arena, request, "Error"))
        return SN_OK;
    sn_error_set(err, SN_ERR_OUTAGE, "the parts were not joined");
    sn_aws_explain(request, err);
    return SN_ERR_OUTAGE;
}

static sn_status send_parts(multipart *m, const sn_upload *upload, sn_arena *arena, sn_net *net,
                            sn_error *err)
{
    sn_request request = {"POST", with_query(arena, m->to, m->id), .pinned = true,
                          .finish = check_completion};
    int64_t part = MAX(LEAST_PART, howmany(upload->object.size, MOST_PARTS));
    sn_words tags = {0};
    sn_buf list = {0};

    SN_TRY(sn_http_put_parts(&tags, upload, part, address_part, m, arena, net, err));
    for (size_t i = 0; i < tags.count; i++)
        sn_buf_printf(&list, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>", i + 1,
                      tags.items[i]);
    request.text = sn_arena_printf(arena, "<CompleteMultipartUpload>%s</CompleteMultipartUpload>",
                                   sn_buf_text(&list));
    sn_buf_free(&list);
    return sn_http_send(net, arena, &request, err);
}

static sn_status put(sn_upload *upload, sn_arena *arena, sn_net *net, sn_address to, sn_error *err)
{
    sn_request request = {"POST", with_query(arena, to, "uploads="), .pinned = true, .text = ""};
    multipart m = {to};
    sn_status st;

    if (upload->object.size <= MOST_WHOLE)
        return sn_http_put(&(sn_request){.to = to}, upload, arena, net, err);
    SN_TRY(sn_http_send(net, arena, &request, err));
    if (!(m.id = sn_aws_field(arena, &request, "UploadId")))
        return sn_fail(err, SN_ERR_FAILED, "%s: the reply names no upload", to.name);
    m.id = sn_arena_printf(arena, "uploadId=%s", sn_url_escape(arena, m.id, ""));
    /* Parts that are never joined would be stored, and billed, for good. */
    if ((st = send_parts(&m, upload, arena, net, err)))
        sn_http_send(
            net, arena,
            &(sn_request){"DELETE", with_query(arena, to, m.id), .pinned = true, .text = ""}, NULL);
    return st;
}

const sn_scheme sn_scheme_s3 = {locate, .put = put};
