// The part of TensorFlow's stable C interface that the kernel uses.
//
// The functions are looked up in the TensorFlow that is loaded. So building needs neither its
// headers nor its library, and one build serves every release.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>

namespace tf {

// Each type and function has TensorFlow's name, less its prefix TF_.
struct OpKernelConstruction;
struct OpKernelContext;
struct OpDefinitionBuilder;
struct KernelBuilder;
struct ShapeInferenceContext;
struct Status;
struct Tensor;
struct AllocatorAttributes {
  size_t struct_size = sizeof(size_t) + 1;
  unsigned char on_host = 1;
};
enum Code { kOk = 0, kInvalidArgument = 3, kResourceExhausted = 8 };

inline void* find_symbol(const char* name) {
  static void* library = dlopen("libtensorflow_framework.so.2", RTLD_NOW | RTLD_NOLOAD);
  return dlsym(library, name);
}

#define TF_FUNCTION(result, name, ...) \
  inline const auto name = reinterpret_cast<result (*)(__VA_ARGS__)>(find_symbol("TF_" #name))

TF_FUNCTION(Status*, NewStatus);
TF_FUNCTION(void, DeleteStatus, Status*);
TF_FUNCTION(void, SetStatus, Status*, Code, const char*);
TF_FUNCTION(Code, GetCode, Status*);

TF_FUNCTION(int, TensorType, Tensor*);
TF_FUNCTION(int, NumDims, Tensor*);
TF_FUNCTION(int64_t, Dim, Tensor*, int);
TF_FUNCTION(void*, TensorData, Tensor*);
TF_FUNCTION(void, DeleteTensor, Tensor*);

TF_FUNCTION(OpDefinitionBuilder*, NewOpDefinitionBuilder, const char*);
TF_FUNCTION(void, OpDefinitionBuilderAddInput, OpDefinitionBuilder*, const char*);
TF_FUNCTION(void, OpDefinitionBuilderAddOutput, OpDefinitionBuilder*, const char*);
TF_FUNCTION(void, OpDefinitionBuilderAddAttr, OpDefinitionBuilder*, const char*);
TF_FUNCTION(void, OpDefinitionBuilderSetShapeInferenceFunction, OpDefinitionBuilder*,
            void (*)(ShapeInferenceContext*, Status*));
TF_FUNCTION(void, ShapeInferenceContextSetUnknownShape, ShapeInferenceContext*, Status*);
TF_FUNCTION(void, RegisterOpDefinition, OpDefinitionBuilder*, Status*);

TF_FUNCTION(KernelBuilder*, NewKernelBuilder, const char*, const char*,
            void* (*)(OpKernelConstruction*), void (*)(void*, OpKernelContext*), void (*)(void*));
TF_FUNCTION(void, RegisterKernelBuilder, const char*, KernelBuilder*, Status*);
TF_FUNCTION(void, OpKernelConstruction_GetAttrSize, OpKernelConstruction*, const char*, int32_t*,
            int32_t*, Status*);
TF_FUNCTION(void, OpKernelConstruction_GetAttrString, OpKernelConstruction*, const char*, char*,
            size_t, Status*);
TF_FUNCTION(void, OpKernelConstruction_GetAttrTensorList, OpKernelConstruction*, const char*,
            Tensor**, int, Status*);
TF_FUNCTION(void, OpKernelConstruction_Failure, OpKernelConstruction*, Status*);

TF_FUNCTION(void, GetInput, OpKernelContext*, int, Tensor**, Status*);
TF_FUNCTION(void, SetOutput, OpKernelContext*, int, Tensor*, Status*);
TF_FUNCTION(Tensor*, AllocateTemp, OpKernelContext*, int, const int64_t*, int, AllocatorAttributes*,
            Status*);
TF_FUNCTION(void, OpKernelContext_Failure, OpKernelContext*, Status*);

}  // namespace tf
