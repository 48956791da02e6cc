// The emitter of each kind of schedule, in gpu/ and cpu/.
#pragma once

#include "loops/schedules.hpp"

namespace weft::detail {

void emit_kernels(const Nest&, const GpuMap&, const Target&, Plan&);
void emit_kernels(const Nest&, const GpuRaggedMap&, const Target&, Plan&);
void emit_kernels(const Nest&, const GpuTiledMap&, const Target&, Plan&);
void emit_kernels(const Nest&, const GpuReduction&, const Target&, Plan&);
void emit_kernels(const Nest&, const GpuTiledReduction&, const Target&, Plan&);
void emit_kernels(const Nest&, const GpuFusedRows&, const Target&, Plan&);
void emit_kernels(const Nest&, const GpuChainedScan&, const Target&, Plan&);
void emit_kernels(const Nest&, const GpuColumnScan&, const Target&, Plan&);
void emit_kernels(const Nest&, const GpuTiledScan&, const Target&, Plan&);
void emit_kernels(const Nest&, const GpuScatter&, const Target&, Plan&);
void emit_kernels(const Nest&, const CpuMap&, const Target&, Plan&);
void emit_kernels(const Nest&, const CpuReduction&, const Target&, Plan&);
void emit_kernels(const Nest&, const CpuFusedRows&, const Target&, Plan&);
void emit_kernels(const Nest&, const CpuScan&, const Target&, Plan&);
void emit_kernels(const Nest&, const CpuScatter&, const Target&, Plan&);
void emit_kernels(const Nest&, const CpuBucketedScatter&, const Target&, Plan&);

/// Finishes a reduction whose `splits` partial results for each row are in `partials`.
void emit_merge(const Nest& nest, const GpuMerge& merge, Slot partials, std::int64_t splits,
                const Target& target, Plan& plan);

}  // namespace weft::detail
