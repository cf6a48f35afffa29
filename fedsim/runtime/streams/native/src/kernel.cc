// The TensorFlow operation FedsimFused, which runs a program that ../assembly.py wrote.
//
// `register_kernel` tells TensorFlow of the operation. For each node, TensorFlow then calls
// `create_kernel` once, which parses the program, and `compute_kernel` whenever the node runs.
// The other .cc files hold the operations that a program's instructions name.

#include <cstdlib>
#include <map>
#include <sstream>
#include <string>

#include "tensor.h"
#include "tensorflow_api.h"

namespace {

// Larger tensors come from TensorFlow's allocator, which keeps to the memory limit.
constexpr Index kMaxHeapBytes = 32 << 10;
constexpr Index kCacheLine = 64;

// Owns a status, through which TensorFlow's functions report their errors.
struct Status {
  tf::Status* const raw = tf::NewStatus();
  ~Status() { tf::DeleteStatus(raw); }
  bool ok() const { return tf::GetCode(raw) == tf::kOk; }
};

// What a thread needs while it runs a program.
struct Execution {
  tf::OpKernelContext* context;
  Status status;
  const char* operation = "FedsimFused";  // The one that is running, for an error's message.
  std::vector<Tensor> moved_values;       // Kept here so that `move` seldom allocates.
};
thread_local Execution* current_execution;

// Thrown when a call into TensorFlow has failed. The execution's status says why.
struct TensorFlowError {};

// The table is made on first use, since other files fill it while the library loads.
std::map<std::string, Operation>& operations() {
  static std::map<std::string, Operation> known;
  return known;
}

// Takes ownership of one of TensorFlow's tensors, without copying its entries.
Tensor adopt(tf::Tensor* handle, bool writable) {
  Tensor result{Type(tf::TensorType(handle)),
                {},
                static_cast<char*>(tf::TensorData(handle)),
                std::make_shared<Buffer>()};
  result.buffer->handle = handle;
  result.buffer->writable = writable;
  for (int axis = 0; axis < tf::NumDims(handle); ++axis) {
    result.shape.append(tf::Dim(handle, axis));
  }
  return result;
}

Tensor allocate_in_tensorflow(Type type, const Shape& shape) {
  tf::AllocatorAttributes attributes;
  tf::Tensor* handle = tf::AllocateTemp(current_execution->context, type, shape.dims, shape.rank,
                                        &attributes, current_execution->status.raw);
  if (!current_execution->status.ok()) {
    throw TensorFlowError();
  }
  return adopt(handle, true);
}

// Hands a result to TensorFlow. It is copied unless it is a whole tensor of TensorFlow's.
void set_output(int output, Tensor tensor) {
  tf::Tensor* handle = tensor.buffer->handle;
  bool has_same_shape = handle && tf::NumDims(handle) == tensor.shape.rank;
  for (int axis = 0; has_same_shape && axis < tensor.shape.rank; ++axis) {
    has_same_shape = tf::Dim(handle, axis) == tensor.shape[axis];
  }
  if (!has_same_shape) {
    Tensor copy = allocate_in_tensorflow(tensor.type, tensor.shape);
    std::copy_n(tensor.data, tensor.bytes(), copy.data);
    tensor = copy;
  }
  tf::SetOutput(current_execution->context, output, tensor.buffer->handle,
                current_execution->status.raw);
}

enum LoopOption { kTestLength, kBodyLength, kConditionRegister };

// As in TensorFlow's loops, a condition that is not a scalar is true unless it is empty.
inline bool is_true(const Tensor& condition) {
  return condition.shape.rank ? condition.size() > 0 : *condition.as<bool>();
}

// Runs the instructions from `next` up to `end`.
void run(const Instruction* next, const Instruction* end, Tensor* registers) {
  while (next < end) {
    const Instruction& instruction = *next++;
    current_execution->operation = instruction.name;
    if (instruction.operation) {
      Call call{instruction, registers};
      instruction.operation(call);
    } else {
      // A loop's test and body follow it.
      const Instruction* test = next;
      const Instruction* body = test + instruction.options[kTestLength];
      next = body + instruction.options[kBodyLength];
      const Tensor& condition = registers[instruction.options[kConditionRegister]];
      run(test, body, registers);
      while (is_true(condition)) {
        run(body, next, registers);
        run(test, body, registers);
      }
    }
    for (int released : instruction.released) {
      registers[released].buffer.reset();
    }
  }
}

// Copies each input to its output. All are read first, since a loop's variables may swap.
void move(Call& call) {
  std::vector<Tensor>& values = current_execution->moved_values;
  for (int i = 0; i < call.num_inputs(); ++i) {
    values.push_back(call.in(i));
  }
  for (int i = 0; i < call.num_inputs(); ++i) {
    call.out(i) = std::move(values[i]);
  }
  values.clear();
}

struct Program {
  std::vector<int> argument_registers;
  std::vector<int> constant_registers;
  std::vector<int> result_registers;
  std::vector<Tensor> constants;
  std::vector<Instruction> instructions;
  int num_registers;
};

// Reads a length, and then as many numbers.
std::vector<int> read_list(std::istream& text) {
  int length;
  text >> length;
  std::vector<int> list(length);
  for (int& entry : list) {
    text >> entry;
  }
  return list;
}

// ../assembly.py describes the text.
void parse(const std::string& source, Program& program) {
  std::istringstream text(source);
  text.imbue(std::locale::classic());
  text >> program.num_registers;
  for (auto list :
       {&program.argument_registers, &program.constant_registers, &program.result_registers}) {
    *list = read_list(text);
  }
  for (std::string name; text >> name;) {
    auto found = operations().find(name);
    require(found != operations().end(), "This build of fedsim is out of date. Install it again.");
    // The lists are the inputs, the outputs, the options and the released registers.
    program.instructions.push_back({found->first.c_str(), found->second, read_list(text),
                                    read_list(text), read_list(text), read_list(text)});
  }
}

// Returns the `Program` of a node's attributes. Threads share it, and never change it.
void* create_kernel(tf::OpKernelConstruction* node) {
  Status status;
  auto program = std::make_unique<Program>();
  int32_t entries;
  int32_t bytes;
  tf::OpKernelConstruction_GetAttrSize(node, "program", &entries, &bytes, status.raw);
  std::string source(bytes, ' ');
  tf::OpKernelConstruction_GetAttrString(node, "program", source.data(), bytes, status.raw);
  try {
    parse(source, *program);
    std::vector<tf::Tensor*> handles(program->constant_registers.size());
    tf::OpKernelConstruction_GetAttrTensorList(node, "constants", handles.data(), handles.size(),
                                               status.raw);
    if (status.ok()) {
      for (tf::Tensor* handle : handles) {
        program->constants.push_back(adopt(handle, false));
      }
    }
  } catch (InvalidArgument invalid) {
    tf::SetStatus(status.raw, tf::kInvalidArgument, invalid.message);
  }
  if (!status.ok()) {
    tf::OpKernelConstruction_Failure(node, status.raw);
  }
  return program.release();
}

// Puts the constants and the node's inputs in registers, runs the program, and sets the outputs.
void execute(const Program& program) {
  std::vector<Tensor> registers(program.num_registers);
  // The constants get a stand-in for their buffers, whose counts threads would contend for.
  auto borrowed = std::make_shared<Buffer>();
  borrowed->writable = false;
  for (size_t i = 0; i < program.constants.size(); ++i) {
    const Tensor& constant = program.constants[i];
    registers[program.constant_registers[i]] = {constant.type, constant.shape, constant.data,
                                                borrowed};
  }
  for (size_t i = 0; i < program.argument_registers.size(); ++i) {
    tf::Tensor* handle;
    tf::GetInput(current_execution->context, i, &handle, current_execution->status.raw);
    if (!current_execution->status.ok()) {
      throw TensorFlowError();
    }
    registers[program.argument_registers[i]] = adopt(handle, false);
  }
  const Instruction* first = program.instructions.data();
  run(first, first + program.instructions.size(), registers.data());
  for (size_t i = 0; i < program.result_registers.size(); ++i) {
    set_output(i, registers[program.result_registers[i]]);
  }
}

// Turns exceptions into TensorFlow's errors, since none may pass through its C interface.
void compute_kernel(void* program, tf::OpKernelContext* context) {
  Execution execution{context};
  current_execution = &execution;
  try {
    execute(*static_cast<Program*>(program));
  } catch (InvalidArgument invalid) {
    std::string message = std::string(execution.operation) + ": " + invalid.message;
    tf::SetStatus(execution.status.raw, tf::kInvalidArgument, message.c_str());
  } catch (const std::bad_alloc&) {
    tf::SetStatus(execution.status.raw, tf::kResourceExhausted, "Out of memory.");
  } catch (TensorFlowError) {
    // The status is set already.
  }
  if (!execution.status.ok()) {
    tf::OpKernelContext_Failure(context, execution.status.raw);
  }
}

Operations control({{"Loop", nullptr}, {"Move", move}});

}  // namespace

Operations::Operations(std::initializer_list<std::pair<const char*, Operation>> named) {
  for (auto [name, operation] : named) {
    operations()[name] = operation;
  }
}

Operation Operations::find(const char* name) { return operations().at(name); }

Buffer::~Buffer() {
  if (handle) {
    tf::DeleteTensor(handle);
  }
  std::free(heap);
}

Tensor allocate(Type type, const Shape& shape) {
  Index bytes = bytes_per_entry(type);
  for (int axis = 0; axis < shape.rank; ++axis) {
    require(shape[axis] >= 0 && !__builtin_mul_overflow(bytes, shape[axis], &bytes),
            "a length is negative or too large");
  }
  if (bytes > kMaxHeapBytes) {
    return allocate_in_tensorflow(type, shape);
  }
  auto buffer = std::make_shared<Buffer>();
  char* data = buffer->inline_bytes;
  if (bytes >
      Index(sizeof buffer->inline_bytes)) {  // Aligned by hand, since aligned_alloc is slow.
    buffer->heap = std::malloc(bytes + kCacheLine);
    if (!buffer->heap) {
      throw std::bad_alloc();
    }
    uintptr_t to_next_line = -uintptr_t(buffer->heap) % kCacheLine;
    data = static_cast<char*>(buffer->heap) + to_next_line;
  }
  return {type, shape, data, std::move(buffer)};
}

// The library's only export, which ../library.py calls. Returns TensorFlow's error code.
extern "C" __attribute__((visibility("default"))) int register_kernel() {
  Status status;
  tf::OpDefinitionBuilder* definition = tf::NewOpDefinitionBuilder("FedsimFused");
  tf::OpDefinitionBuilderAddInput(definition, "arguments: Tin");
  tf::OpDefinitionBuilderAddOutput(definition, "results: Tout");
  for (auto attribute : {"Tin: list(type) >= 0", "Tout: list(type) >= 0", "program: string",
                         "constants: list(tensor) >= 0"}) {
    tf::OpDefinitionBuilderAddAttr(definition, attribute);
  }
  tf::OpDefinitionBuilderSetShapeInferenceFunction(definition,
                                                   tf::ShapeInferenceContextSetUnknownShape);
  tf::RegisterOpDefinition(definition, status.raw);
  auto destroy = [](void* program) { delete static_cast<Program*>(program); };
  tf::KernelBuilder* kernel =
      tf::NewKernelBuilder("FedsimFused", "CPU", create_kernel, compute_kernel, destroy);
  if (status.ok()) {
    tf::RegisterKernelBuilder("FedsimFused", kernel, status.raw);
  }
  return tf::GetCode(status.raw);
}
