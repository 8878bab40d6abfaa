#include "cache/schemes/aws.h"

#include <ctype.h>
#include <pthread.h>
#include <string.h>

#include "cache/url.h"
#include "runtime/base/clock.h"
#include "runtime/base/file.h"

enum { SESSION_SECONDS = 3600, FRESH_SECONDS = SESSION_SECONDS / 2 };

static char *trim(char *text)
{
    for (size_t end = strlen(text); end && isspace((unsigned char)text[end - 1]); end--)
        text[end - 1] = '\0';
    return text + strspn(text, " \t");
}

static char *read_text(sn_arena *arena, const char *path, sn_error *err)
{
    sn_buf bytes = {0};
    char *text =
        sn_file_read(&bytes, path, err) ? NULL : sn_arena_strdup(arena, sn_buf_text(&bytes));

    sn_buf_free(&bytes);
    return text;
}

/* A key of the current profile, in the config file or else in the credentials file. */
static const char *from_file(sn_arena *arena, bool config, const char *key)
{
    const char *path = sn_env(config ? "AWS_CONFIG_FILE" : "AWS_SHARED_CREDENTIALS_FILE");
    const char *profile = sn_env("AWS_PROFILE", "AWS_DEFAULT_PROFILE"), *home = sn_env("HOME");
    bool inside = false;
    char *text;

    if (!path && home)
        path = sn_arena_printf(arena, "%s/.aws/%s", home, config ? "config" : "credentials");
    text = path ? read_text(arena, path, NULL) : NULL;
    for (char *line; (line = strsep(&text, "\n"));) {
        char *name = trim(strsep(&line, "="));

        if (*name == '[') {
            name[strcspn(name, "]")] = '\0';
            name += config && !strncmp(name, "[profile ", 9) ? 9 : 1;
            inside = !strcmp(trim(name), profile ? profile : "default");
        } else if (inside && line && !strcasecmp(name, key) && *(line = trim(line))) {
            return line;
        }
    }
    return NULL;
}

const char *sn_aws_region(sn_arena *arena)
{
    const char *region = sn_env("AWS_REGION", "AWS_DEFAULT_REGION");

    return region || (region = from_file(arena, true, "region")) ? region : "us-east-1";
}

const char *sn_aws_endpoint(sn_arena *arena, const char *variable)
{
    const char *endpoint = sn_env(variable, "AWS_ENDPOINT_URL");

    return endpoint ? endpoint : from_file(arena, true, "endpoint_url");
}

const char *sn_aws_field(sn_arena *arena, const sn_request *request, const char *tag)
{
    const char *open = sn_arena_printf(arena, "<%s>", tag);
    const char *start = strstr(sn_buf_text(&request->reply), open);

    if (!start)
        return NULL;
    start += strlen(open);
    return sn_arena_printf(arena, "%.*s", (int)strcspn(start, "<"), start);
}

void sn_aws_explain(sn_request *request, sn_error *err)
{
    const char *code = sn_aws_field(request->arena, request, "Code");
    const char *message = sn_aws_field(request->arena, request, "Message");

    if (code)
        sn_error_append(err, ": %.100s", code);
    if (message)
        sn_error_append(err, ": %.300s", message);
}

static sn_status assume_role(sn_aws_keys *out, sn_arena *arena, sn_net *net, const char *role,
                             const char *path, sn_error *err)
{
    static const sn_service sts = {NULL, sn_aws_explain, "AWS_CA_BUNDLE"};
    const char *endpoint = sn_aws_endpoint(arena, "AWS_ENDPOINT_URL_STS");
    const char *session = sn_env("AWS_ROLE_SESSION_NAME");
    sn_request request = {"POST",
                          {"AWS STS", endpoint, .service = &sts},
                          .stay = true,
                          .headers = {"Content-Type: application/x-www-form-urlencoded"}};
    char *token = read_text(arena, path, err);

    if (!token)
        return SN_ERR_DENIED;
    if (!endpoint)
        request.to.url =
            sn_arena_printf(arena, "https://sts.%s.amazonaws.com/", sn_aws_region(arena));
    request.text = sn_arena_printf(
        arena,
        "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&DurationSeconds=%d&RoleArn=%s"
        "&RoleSessionName=%s&WebIdentityToken=%s",
        SESSION_SECONDS, sn_url_escape(arena, role, ""),
        sn_url_escape(arena, session ? session : "sn-build", ""),
        sn_url_escape(arena, trim(token), ""));
    if (sn_http_send(net, arena, &request, err))
        return request.code / 100 == 4 ? SN_ERR_DENIED : SN_ERR_OUTAGE;
    *out = (sn_aws_keys){sn_aws_field(arena, &request, "AccessKeyId"),
                         sn_aws_field(arena, &request, "SecretAccessKey"),
                         sn_aws_field(arena, &request, "SessionToken")};
    return out->id && out->secret ? SN_OK
                                  : sn_fail(err, SN_ERR_DENIED, "AWS STS gave no credentials");
}

static sn_status web_identity(sn_aws_keys *out, sn_net *net, const char *role, const char *path,
                              sn_error *err)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static sn_arena lasting;
    static sn_aws_keys keys;
    static double stale;
    sn_status st = SN_OK;

    pthread_mutex_lock(&mutex);
    if (sn_clock() >= stale && !(st = assume_role(&keys, &lasting, net, role, path, err)))
        stale = sn_clock() + FRESH_SECONDS;
    *out = keys;
    pthread_mutex_unlock(&mutex);
    return st;
}

sn_status sn_aws_keys_find(sn_aws_keys *out, sn_arena *arena, sn_net *net, sn_error *err)
{
    const char *role = sn_env("AWS_ROLE_ARN"), *identity = sn_env("AWS_WEB_IDENTITY_TOKEN_FILE");

    *out = (sn_aws_keys){sn_env("AWS_ACCESS_KEY_ID"), sn_env("AWS_SECRET_ACCESS_KEY"),
                         sn_env("AWS_SESSION_TOKEN")};
    if (!out->id && role && identity)
        return web_identity(out, net, role, identity, err);
    for (int config = 0; !out->id && config < 2; config++)
        *out = (sn_aws_keys){from_file(arena, config, "aws_access_key_id"),
                             from_file(arena, config, "aws_secret_access_key"),
                             from_file(arena, config, "aws_session_token")};
    if (out->id && !out->secret)
        return sn_fail(err, SN_ERR_DENIED, "there is an AWS access key, but no secret key for it");
    return SN_OK;
}
