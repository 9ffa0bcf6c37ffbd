#pragma once

// The part of the CUDA runtime for graphs.

#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.

inline constexpr auto cudaErrorIllegalState = static_cast<cudaError_t>(401);
inline constexpr auto cudaErrorStreamCaptureUnsupported = static_cast<cudaError_t>(900);
inline constexpr auto cudaErrorStreamCaptureInvalidated = static_cast<cudaError_t>(901);
inline constexpr auto cudaErrorStreamCaptureMerge = static_cast<cudaError_t>(902);
inline constexpr auto cudaErrorStreamCaptureUnmatched = static_cast<cudaError_t>(903);
inline constexpr auto cudaErrorStreamCaptureUnjoined = static_cast<cudaError_t>(904);
inline constexpr auto cudaErrorStreamCaptureIsolation = static_cast<cudaError_t>(905);
inline constexpr auto cudaErrorCapturedEvent = static_cast<cudaError_t>(907);

using cudaGraph_t = struct CUgraph_st*;
using cudaGraphExec_t = struct CUgraphExec_st*;
using cudaGraphNode_t = struct CUgraphNode_st*;
using cudaGraphConditionalHandle = unsigned*;
struct cudaGraphEdgeData;

enum cudaStreamCaptureMode { cudaStreamCaptureModeRelaxed };
enum cudaGraphConditionalNodeType { cudaGraphCondTypeIf };
inline constexpr unsigned cudaStreamSetCaptureDependencies = 1;

enum cudaStreamCaptureStatus {
  cudaStreamCaptureStatusNone,
  cudaStreamCaptureStatusActive,
  cudaStreamCaptureStatusInvalidated,
};

enum cudaGraphNodeType {
  cudaGraphNodeTypeKernel,
  cudaGraphNodeTypeMemcpy,
  cudaGraphNodeTypeHost,
  cudaGraphNodeTypeGraph,
  cudaGraphNodeTypeConditional,
};

struct cudaGraphNodeParams {
  cudaGraphNodeType type;

  struct {
    cudaGraph_t graph;
  } graph;

  struct {
    cudaGraphConditionalHandle handle;
    cudaGraphConditionalNodeType type;
    unsigned size;
    cudaGraph_t* phGraph_out;
  } conditional;
};

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamBeginCaptureToGraph(cudaStream_t stream, cudaGraph_t graph,
                                          const cudaGraphNode_t* nodes, const cudaGraphEdgeData* edges,
                                          std::size_t count, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status);
cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** nodes, const cudaGraphEdgeData** edges,
                                     std::size_t* count);
cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* nodes,
                                                const cudaGraphEdgeData* edges, std::size_t count,
                                                unsigned flags);

cudaError_t cudaGraphAddNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* nodes,
                             const cudaGraphEdgeData* edges, std::size_t count,
                             cudaGraphNodeParams* parameters);
cudaError_t cudaGraphConditionalHandleCreate(cudaGraphConditionalHandle* handle, cudaGraph_t graph,
                                             unsigned initial, unsigned flags);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags);
cudaError_t cudaGraphExecChildGraphNodeSetParams(cudaGraphExec_t executable, cudaGraphNode_t node,
                                                 cudaGraph_t child);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);

inline void cudaGraphSetConditional(cudaGraphConditionalHandle handle, unsigned value) { *handle = value; }

// NOLINTEND(readability-identifier-naming)
