// A driver whose one GPU has the name in STAND_IN_GPU. Given the CPU's, it makes tuned kernels run there.
#include <cuda.h>

#include <cstdlib>

#include "stand_in.hpp"

struct CUctx_st {};

namespace {

CUctx_st primary;
CUctx_st other;

template <typename Value>
CUresult answer(Value* place, Value value) {
  *place = value;
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuDriverGetVersion(int* driverVersion) {
  const char* const version = std::getenv("STAND_IN_DRIVER");
  return answer(driverVersion, version != nullptr ? std::stoi(version) : 0);
}

CUresult cuCtxGetCurrent(CUcontext* pctx) {
  return answer(pctx, std::getenv("STAND_IN_OTHER_CONTEXT") != nullptr ? &other : &primary);
}
CUresult cuCtxGetDevice(CUdevice* device) { return answer(device, 0); }
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned*, int* active) { return answer(active, 1); }
CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice) { return answer(pctx, &primary); }
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice) {
  return attrib == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? answer(pi, 132) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetName(char* name, int len, CUdevice) {
  std::snprintf(name, len, "%s", std::getenv("STAND_IN_GPU"));
  return CUDA_SUCCESS;
}

CUresult cuStreamGetGreenCtx(CUstream, CUgreenCtx* phCtx) {
  return answer(phCtx, std::getenv("STAND_IN_GREEN_CONTEXT") != nullptr ? reinterpret_cast<CUgreenCtx>(&other)
                                                                        : nullptr);
}

// Every driver has this version, which newer headers no longer declare.
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream hStream, CUstreamCaptureStatus* captureStatus_out,
                                              cuuint64_t* id_out, CUgraph* graph_out, const CUgraphNode**,
                                              size_t*) {
  if (hStream == nullptr || hStream->recording == nullptr)
    return answer(captureStatus_out, CU_STREAM_CAPTURE_STATUS_NONE);
  *id_out = hStream->recording->capture;
  *graph_out = hStream->recording;
  return answer(captureStatus_out, CU_STREAM_CAPTURE_STATUS_ACTIVE);
}
