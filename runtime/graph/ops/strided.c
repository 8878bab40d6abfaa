#include "runtime/graph/ops/strided.h"

#include <string.h>

sn_view sn_view_of(const sn_tensor *x, const sn_tensor *like)
{
    size_t stride = sn_dtype_size(x->dtype);
    sn_view view = {x->data};

    for (int i = x->rank - 1, j = like->rank - 1; i >= 0; stride *= (size_t)x->shape[i--], j--)
        view.strides[j] = x->shape[i] == like->shape[j] ? stride : 0;
    return view;
}

size_t sn_view_rows(size_t *width, const sn_tensor *like)
{
    *width = like->rank ? (size_t)like->shape[like->rank - 1] : 1;
    return sn_tensor_count(like) / *width;
}

char *sn_view_row(const sn_view *view, const sn_tensor *like, size_t row)
{
    char *at = view->data;

    for (int i = like->rank - 2; i >= 0; row /= (size_t)like->shape[i--])
        at += row % (size_t)like->shape[i] * view->strides[i];
    return at;
}

size_t sn_view_step(const sn_view *view, const sn_tensor *like)
{
    return like->rank ? view->strides[like->rank - 1] : 0;
}

void sn_view_copy(sn_view to, sn_view from, const sn_tensor *like)
{
    size_t size = sn_dtype_size(like->dtype), step = sn_view_step(&from, like), width;

    for (size_t row = sn_view_rows(&width, like); row--;) {
        char *out = sn_view_row(&to, like, row), *in = sn_view_row(&from, like, row);

        if (step == size)
            memcpy(out, in, width * size);
        for (size_t i = 0; step != size && i < width; i++)
            if (size == sizeof(float))
                memcpy(out + i * size, in + i * step, sizeof(float));
            else
                memcpy(out + i * size, in + i * step, size);
    }
}
