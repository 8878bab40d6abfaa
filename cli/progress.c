#include "cli/progress.h"

#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "runtime/base/clock.h"

enum { BAR = 20, PLAIN_EVERY = 10 /* seconds */ };
static const double REDRAW_EVERY = 0.1;

static struct {
    bool shown;
    double drawn, start, first_byte;
    size_t done, total;
    int64_t moved, expected;
} bar;

sn_bytes_text sn_format_bytes(double bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB"};
    sn_bytes_text out;
    size_t unit = 0;

    for (; bytes >= 999.5 && unit + 1 < SN_COUNT(units); unit++)
        bytes /= 1000;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit && bytes < 99.95, bytes, units[unit]);
    return out;
}

void sn_progress_end(void)
{
    if (bar.shown)
        fputs("\r\033[K", stderr);
    bar.shown = false;
}

void sn_progress_note(const char *format, ...)
{
    va_list args;

    sn_progress_end();
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
}

void sn_progress_bar(double part, double start, const char *format, ...)
{
    struct winsize window = {0};
    bool terminal = !ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    double now = sn_clock(), left = part > 0 ? (now - start) * (1 - part) / part : 0;
    int filled = (int)(BAR * (part < 1 ? part : 1));
    char text[512];
    int used = 0;
    va_list args;

    if (terminal ? bar.shown && now < bar.drawn + REDRAW_EVERY
                 : now < (bar.drawn > start ? bar.drawn : start) + PLAIN_EVERY)
        return;
    if (part > 0) /* first, as a narrow terminal cuts the rest */
        used = snprintf(text, sizeof text, "%d:%02d left, ", (int)left / 60, (int)left % 60);
    va_start(args, format);
    vsnprintf(text + used, sizeof text - (size_t)used, format, args);
    va_end(args);
    if (terminal)
        fprintf(stderr, "\r[%-*.*s] %.*s\033[K", BAR, filled,
                "====================", (window.ws_col > BAR + 4 ? window.ws_col : 80) - BAR - 4,
                text);
    else
        fprintf(stderr, "%s\n", text);
    bar.shown = terminal;
    bar.drawn = now;
}

static void draw(void)
{
    if (bar.moved < bar.expected)
        sn_progress_bar(
            (double)bar.moved / (double)bar.expected, bar.first_byte, "%s of %s, %s/s",
            sn_format_bytes((double)bar.moved).text, sn_format_bytes((double)bar.expected).text,
            sn_format_bytes((double)bar.moved / (sn_clock() - bar.first_byte + 1e-3)).text);
    else if (bar.done < bar.total && isatty(STDERR_FILENO))
        sn_progress_bar((double)bar.done / (double)bar.total, bar.start, "%zu of %zu artifacts",
                        bar.done, bar.total);
    else
        sn_progress_end();
}

static void on_note(void *user, const char *line)
{
    (void)user;
    sn_progress_note("sn-build: %s", line);
}

static void on_finished(void *user, const sn_item *item, size_t done, size_t total, double seconds)
{
    (void)user;
    sn_progress_note("[%zu/%zu] %s %s in %.1f s", done, total, sn_action_names[item->action],
                     item->artifact->stem, seconds);
    bar.done = done;
    bar.total = total;
    draw();
}

static void on_moved(void *user, int64_t done, int64_t total)
{
    static double last;

    (void)user;
    bar.first_byte = bar.expected ? bar.first_byte : sn_clock();
    bar.moved = done;
    bar.expected = total;
    if (sn_clock() > last + REDRAW_EVERY) {
        last = sn_clock();
        draw();
    }
}

void sn_progress_attach(sn_build_options *options)
{
    bar.start = sn_clock();
    options->note = on_note;
    options->finished = on_finished;
    options->moved = on_moved;
}
