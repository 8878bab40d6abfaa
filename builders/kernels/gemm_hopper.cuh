/*
 * The Hopper GEMM. Blocks stay and walk over tiles of C::M x C::N. One thread keeps a ring of
 * C::STAGES stages full by TMA, and each warpgroup multiplies 64 rows.
 *
 * With C::PAIR, two blocks take tiles one above the other, and each loads half of the weights for
 * both. C::RAGGED says that the rows may not fill whole pairs. One may then straddle two columns,
 * and its blocks load their own weights. With C::SPLIT, that many blocks share one tile's K, and
 * each finishes some of its rows. With C::TURNS, one warpgroup multiplies a whole tile while the
 * other runs its epilogue.
 */
#pragma once

#include "gemm.cuh"
#include "hopper.cuh"

/* Gives `load(to, barrier, first column)` for the tile of x that starts at `row`. */
SN_DEVICE auto loader(const Matrix &x, u32 row, u32, u64 policy)
{
    return [=](u32 to, Barrier done, u32 k) {
        load_box(to, (const Map *)x.source, done, k, row, policy);
    };
}

/* The lower of a pair may lie past the last row, where no window has its corner. */
template <class C> SN_DEVICE auto loader(const Windows<C> &x, u32 row, u32 rows, u64)
{
    return [source = x.source, corner = x.corner(min(row, rows - 1))](u32 to, Barrier done, u32 k) {
        auto tap = Windows<C>::tap(k);

        load_windows(to, (const Map *)source, done, tap.z, corner.x, corner.y, corner.z, tap.x,
                     tap.y);
    };
}

/*
 * The scales of a thread's two rows. The four lanes that share those rows each fetch another
 * block's, four blocks ahead, as a load takes longer than a step.
 */
struct QuadScales {
    const float *from;
    u32 row, rows;
    float now[2], held[2], next[2];

    SN_DEVICE void fetch(u32 first, u32 count)
    {
        u32 block = first + threadIdx.x % 4;

        SN_FOR (r, 2)
            next[r] = block < count ? from[(u64)block * rows + min(row + 8 * r, rows - 1)] : 0;
    }

    SN_DEVICE void reach(u32 block, u32 count)
    {
        if (block % 4 == 0) {
            held[0] = next[0], held[1] = next[1];
            fetch(block + 4, count);
        }
    }

    SN_DEVICE void take(u32 block)
    {
        SN_FOR (r, 2)
            now[r] = __shfl_sync(ALL_LANES, held[r], threadIdx.x % 32 / 4 * 4 + block % 4);
    }
};

template <class C, class... Parts> struct HopperGemm {
    static constexpr u32 WARPS = C::M / 16, PAIRED = C::PAIR ? 2 : 1, CLUSTER = PAIRED * C::SPLIT;
    static constexpr u32 COLUMNS = C::N / C::PRODUCTS, ACROSS = COLUMN_TILES<COLUMNS, Parts...>;
    static constexpr u32 STEPS = cdiv(C::K, TILE_K) / C::SPLIT;
    static constexpr u32 BAND = 16;        /* rows of tiles that go by each weight together */
    static constexpr u32 BOXES = C::BOXES; /* that a stage's weights come in */
    static constexpr u32 X_BYTES = C::M * 128, WEIGHT_BYTES = C::N * 128;
    static constexpr u32 STAGE_BYTES = X_BYTES + WEIGHT_BYTES;
    /* A half is the upper or lower 8 rows of a warp, as f32. */
    static constexpr u32 HALF_BYTES = 8 * C::N * 4, OWN_HALVES = 2 * WARPS / C::SPLIT;
    static constexpr u32 SENT_BYTES = (C::SPLIT - 1) * OWN_HALVES * HALF_BYTES;
    static_assert(SENT_BYTES <= C::STAGES * STAGE_BYTES, "partial sums reuse the stages");
    static_assert(!C::TURNS || STEPS <= C::STAGES, "a tile stays until the second has its turn");
    using Order = Turns<C::TURNS ? 2 : 1>;

    /* Shared memory: the stages, the ring's barriers, and the barrier of the partial sums. */
    Ring<C::STAGES> ring = {shared_base() + C::STAGES * STAGE_BYTES};
    Barrier received = {ring.barriers + ring.BYTES};
    u32 rank = CLUSTER > 1 ? cluster_rank() : 0;

    SN_DEVICE u32 stage(u32 index) const
    {
        return shared_base() + index * STAGE_BYTES;
    }

    /* TMA can bound only whole groups of 32 rows, so any other weight's last tile is moved back. */
    template <class Part> static constexpr bool MOVES = Part::WIDTH % 32 != 0;

    template <class Part> static SN_DEVICE u32 start_of(u32 column)
    {
        return MOVES<Part> ? min(column, Part::WIDTH - COLUMNS) : column;
    }

    /*
     * Calls `use(first row, column tile, whether its pair has that column)` for each of this
     * block's tiles. An odd last tile is paired with the place below it.
     */
    template <class Use> SN_DEVICE void for_tiles(u32 rows, Use use) const
    {
        u32 down = cdiv(rows, C::M), last = down * ACROSS - 1, index = blockIdx.x / C::SPLIT;
        auto at = [&](u32 i) { return Banded<BAND>(C::RAGGED ? min(i, last) : i, down, ACROSS); };

        do {
            Banded<BAND> tile = at(index);

            use((tile.row + (C::RAGGED && index > last)) * C::M, tile.column,
                C::RAGGED ? at(index ^ 1).column == tile.column : C::PAIR);
            index += gridDim.x;
        } while (C::SPLIT == 1 && index / PAIRED <= last / PAIRED);
    }

    template <class X, class Weight> SN_DEVICE void load(const X &x, Weight weight, u32 rows)
    {
        /* Many rows fill the card, so the kernel starts late, and x must not queue for long. */
        const u32 ahead = min(min(STEPS, (u32)C::STAGES), rows > 1024 ? 3 : STEPS);
        u32 k0 = C::SPLIT > 1 ? rank * STEPS * TILE_K : 0, step = ahead;
        /* What one wave of tiles reads for the last time must not push results out of L2. */
        u64 policy = cache_policy(rows <= BAND * C::M);
        u64 x_policy = cache_policy(cdiv(rows, C::M) * ACROSS <= gridDim.x);

        prefetch_map((const Map *)x.source);
        for_tiles(rows, [&](u32 row, u32 tile, bool shares) {
            auto load_x = loader(x, row, rows, x_policy);
            u32 first_weight, column;

            with_part<COLUMNS, Parts...>(tile, [&](auto part, int place, u32 first) {
                first_weight = place, column = start_of<decltype(part)>(first);
            });
            auto fill_box = [&](u32 at, u32 box, bool both) {
                u32 product = C::PRODUCTS > 1 ? box : 0;

                load_weights(stage(ring.stage) + X_BYTES + box * WEIGHT_BYTES / BOXES,
                             weight(first_weight + product), ring.full(), k0 + at * TILE_K,
                             column + (box - product) * C::N / BOXES, policy, both);
            };
            auto fill_weights = [&](u32 at) {
                ring.full().expect(STAGE_BYTES);
                if (shares) {
                    SN_FOR (i, cdiv(BOXES, 2))
                        if (BOXES % 2 == 0 || 2 * i + rank < BOXES)
                            fill_box(at, 2 * i + rank, true);
                } else {
                    SN_FOR (box, BOXES)
                        fill_box(at, box, false);
                }
            };

            /* On the first tile, weights come from memory while the previous kernel still runs. */
            if (step) {
                if (!C::WEIGHTS_FIXED)
                    wait_for_previous_kernel();
#pragma unroll 1
                for (u32 at = 0; at < ahead; at++, ring.advance())
                    fill_weights(at);
                wait_for_previous_kernel();
#pragma unroll 1
                for (u32 at = 0; at < ahead; at++)
                    load_x(stage(at), Ring<C::STAGES>{ring.barriers, at}.full(), k0 + at * TILE_K);
                let_next_kernel_start();
            }
#pragma unroll 1
            for (; step < STEPS; step++, ring.advance()) {
                ring.wait_empty();
                fill_weights(step);
                load_x(stage(ring.stage), ring.full(), k0 + step * TILE_K);
            }
            step = 0;
        });
        /* The other block signals this one's barriers to the end, so it must still be here. */
        for (int i = 0; C::PAIR && i < C::STAGES; i++, ring.advance())
            ring.wait_empty();
    }

    /* A warpgroup whose rows are all past the last leaves the tensor cores to the others. */
    SN_DEVICE void sit_out()
    {
#pragma unroll 1
        for (u32 step = 0; step < STEPS; step++, ring.advance()) {
            ring.wait_full();
            __syncwarp();
            ring.template release<PAIRED>();
        }
    }

    SN_DEVICE void multiply(float (&sums)[C::N / 2], u32 warp)
    {
        Ring<C::STAGES> previous = ring;

        Order::take(warp / 4);
#pragma unroll 1
        for (u32 step = 0; step < STEPS; step++) {
            u64 x = describe<128>(stage(ring.stage) + warp / 4 * 64 * 128);
            u64 weights = describe<128>(stage(ring.stage) + X_BYTES);

            ring.wait_full();
            begin_products();
            SN_FOR (k, 4)
                Wgmma<C::N>::shared(sums, x + 2 * k, weights + 2 * k, step || k);
            commit_products();
            wait_for_products<1>();
            if (step)
                previous.template release<PAIRED>();
            previous = ring;
            ring.advance();
        }
        Order::pass(warp / 4);
        wait_for_products<0>();
        pin(sums);
        previous.template release<PAIRED>();
    }

    /*
     * With scales in blocks, each block is summed apart and then added by its rows' scales. That
     * also keeps the sums in true f32, where the tensor cores would keep only 14 bits. The
     * warpgroups take turns at them.
     */
    SN_DEVICE void multiply_blocks(float (&sums)[C::N / 2], u32 warp, QuadScales scales)
    {
        constexpr int PIECES = C::N / C::PIECE, SLICES = C::BLOCKS ? 4 / C::BLOCKS : 0;

        scales.from += C::SPLIT > 1 ? (u64)rank * STEPS * C::BLOCKS * scales.rows : 0;
        scales.fetch(0, STEPS * C::BLOCKS);
        SN_FOR (i, C::N / 2)
            sums[i] = 0;
#pragma unroll 1
        for (u32 step = 0; step < STEPS; step++, ring.advance()) {
            u64 x = describe<128>(stage(ring.stage) + warp / 4 * 64 * 128);

            scales.reach(step * C::BLOCKS, STEPS * C::BLOCKS);
            ring.wait_full();
            SN_FOR (turn, C::BLOCKS * PIECES) {
                int block = turn / PIECES, piece = turn % PIECES, first = 2 * block * SLICES;
                u64 weights = describe<128>(stage(ring.stage) + X_BYTES + piece * C::PIECE * 128);
                float own[C::PIECE / 2], *total = sums + piece * C::PIECE / 2;

                begin_products();
                SN_FOR (k, SLICES)
                    Wgmma<C::PIECE>::shared(own, x + first + 2 * k, weights + first + 2 * k, k);
                commit_products();
                if (!piece)
                    scales.take(step * C::BLOCKS + block);
                wait_for_products<0>();
                pin(own);
                if (turn + 1 == C::BLOCKS * PIECES)
                    ring.template release<PAIRED>();
                SN_FOR (i, C::PIECE / 2)
                    total[i] = fmaf(own[i], scales.now[i / 2 % 2], total[i]);
            }
        }
    }

    /* Where a half's sums from the `source`th other block go, in the block that owns it. */
    SN_DEVICE u32 inbox(u32 half, u32 source) const
    {
        return stage(0) + (source * OWN_HALVES + half / C::SPLIT) * HALF_BYTES +
               threadIdx.x % 32 * 16;
    }

    /* Sends the halves that others own. Half n of the tile belongs to block n % SPLIT. */
    SN_DEVICE void scatter(const float (&sums)[C::N / 2], u32 warp) const
    {
        cluster_meet(); /* no block reads its stages any more */
        SN_FOR (lower, 2) {
            u32 half = 2 * warp + lower, owner = half % C::SPLIT;
            u32 to = in_block(inbox(half, (rank - owner - 1) % C::SPLIT), owner);
            auto sum = [&](int i) { return sums[accumulator(lower, i)]; };

            if (owner != rank)
                SN_FOR (i, C::N / 16)
                    send(to + 512 * i, in_block(received.address, owner),
                         {sum(4 * i), sum(4 * i + 1), sum(4 * i + 2), sum(4 * i + 3)});
        }
    }

    SN_DEVICE void gather(float (&own)[C::N / 4], const float (&sums)[C::N / 2], u32 warp) const
    {
        SN_FOR (i, C::N / 4)
            own[i] = rank % 2 ? sums[accumulator(1, i)] : sums[accumulator(0, i)];
        received.wait(0);
        SN_FOR (source, C::SPLIT - 1)
            SN_FOR (i, C::N / 16) {
                float4 got = load_shared(inbox(2 * warp, source) + 512 * i);

                own[4 * i] += got.x, own[4 * i + 1] += got.y;
                own[4 * i + 2] += got.z, own[4 * i + 3] += got.w;
            }
    }

    template <class Part, class X, class Args>
    SN_DEVICE void compute(const X &x, u32 warp, u32 row, u32 rows, u32 column, const Args &args)
    {
        constexpr bool SPLIT = C::SPLIT > 1;
        bool finishes = !SPLIT || 2 * warp % C::SPLIT == (rank & ~1u);
        Epilogue<C, Part, COLUMNS, SPLIT ? 1 : 2, MOVES<Part>> epilogue = {
            row + warp * 16 + (SPLIT ? rank % 2 * 8 : 0) + threadIdx.x % 32 / 4, rows,
            start_of<Part>(column)};
        u32 upper = row + warp * 16 + threadIdx.x % 32 / 4;
        float sums[C::N / 2], scales[2];

        /* Operands that would crowd the loop's registers are fetched after it. */
        if constexpr (C::EARLY)
            epilogue.fetch_weights(args);
        if constexpr (!C::EARLY || C::CHUNK < COLUMNS)
            epilogue.hint_weights(args);
        wait_for_previous_kernel();
        if (C::EARLY && finishes)
            epilogue.fetch(args);
        if constexpr (C::BLOCKS > 0) {
            multiply_blocks(sums, warp, {x.scales, upper, rows});
        } else if constexpr (C::FP8) {
            SN_FOR (r, 2)
                scales[r] = x.scales[min(upper + 8 * r, rows - 1)];
            multiply(sums, warp);
            SN_FOR (i, C::N / 2)
                sums[i] *= scales[i / 2 % 2];
        } else {
            multiply(sums, warp);
        }
        if constexpr (!C::EARLY) {
            epilogue.fetch_weights(args);
            if (finishes)
                epilogue.fetch(args);
        }
        if constexpr (SPLIT) {
            float own[C::N / 4];

            scatter(sums, warp);
            if (finishes) {
                gather(own, sums, warp);
                epilogue.finish(args, [&](int, int i) { return own[i]; });
            }
        } else {
            epilogue.finish(args, [&](int r, int i) { return sums[accumulator(r, i)]; });
        }
    }
};

/* `weight(i)` gives the map of the `i`th weight, counting through the parts. */
template <class C, class... Parts, class X, class Weight, class Args>
SN_DEVICE void gemm(const X &x, Weight weight, u32 rows, const Args &args)
{
    using G = HopperGemm<C, Parts...>;
    G block;

    if (threadIdx.x == 0) {
        block.ring.init(G::WARPS * G::PAIRED);
        if constexpr (C::SPLIT > 1) {
            block.received.init(1);
            block.received.expect(G::SENT_BYTES);
        }
        Barrier::publish();
    }
    __syncthreads();
    if constexpr (C::PAIR)
        cluster_meet();
    split_roles<C>(
        [&] {
            if (elected())
                block.load(x, weight, rows);
        },
        [&](u32 warp) {
            G::Order::start(warp / 4);
            block.for_tiles(rows, [&](u32 row, u32 tile, bool) {
                if (C::RAGGED && row + warp / 4 * 64 >= rows)
                    return block.sit_out();
                with_part<G::COLUMNS, Parts...>(tile, [&](auto part, int, u32 column) {
                    block.template compute<decltype(part)>(x, warp, row, rows, column, args);
                });
            });
            G::Order::end(warp / 4);
        });
}
