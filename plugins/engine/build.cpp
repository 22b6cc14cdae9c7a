#include "engine/build.h"

#include <NvOnnxParser.h>

#include <set>

namespace darknet2trt {
namespace {

using namespace nvinfer1;

template <class Flag>
uint32_t bit(Flag flag) {
    return 1u << static_cast<uint32_t>(flag);
}

#if TENSORRT_AT_LEAST(10, 0)

const uint32_t NETWORK_FLAGS = bit(NetworkDefinitionCreationFlag::kSTRONGLY_TYPED);

void choose_types(IBuilderConfig&, INetworkDefinition&, const BuildOptions&) {}

#else

const uint32_t NETWORK_FLAGS = bit(NetworkDefinitionCreationFlag::kEXPLICIT_BATCH);

// Tells whether `layer` is a cast, and if so puts the type of its result in `type`.
bool casts(const ILayer& layer, DataType& type) {
#if TENSORRT_AT_LEAST(8, 6)
    if (layer.getType() == LayerType::kCAST) {
        type = static_cast<const ICastLayer&>(layer).getToType();
        return true;
    }
#endif
    if (layer.getType() != LayerType::kIDENTITY || !layer.outputTypeIsSet(0)) return false;
    type = layer.getOutputType(0);
    return true;
}

bool has_floats(const ILayer& layer) {
    const auto is_float = [](const ITensor* x) { return x && x->getType() == DataType::kFLOAT; };
    return layer.getType() != LayerType::kPLUGIN_V2 && layer.getNbInputs() > 0 &&
           is_float(layer.getInput(0)) && is_float(layer.getOutput(0));
}

// TensorRT 8 calls a tensor kFLOAT even behind a cast to FP16, so this follows the casts.
void keep_fp32_layers(INetworkDefinition& network) {
    std::set<const ITensor*> halves;
    for (int i = 0; i < network.getNbLayers(); ++i) {
        ILayer& layer = *network.getLayer(i);
        DataType type = DataType::kFLOAT;
        for (int j = 0; j < layer.getNbInputs(); ++j)
            if (halves.count(layer.getInput(j))) type = DataType::kHALF;
        const bool is_cast = casts(layer, type);
        if (type == DataType::kHALF) {
            for (int j = 0; j < layer.getNbOutputs(); ++j) halves.insert(layer.getOutput(j));
        } else if (!is_cast && has_floats(layer)) {
            layer.setPrecision(DataType::kFLOAT);
            layer.setOutputType(0, DataType::kFLOAT);
        }
    }
}

void choose_types(IBuilderConfig& config, INetworkDefinition& network,
                  const BuildOptions& options) {
    if (options.fp16) config.setFlag(BuilderFlag::kFP16);
    if (options.int8) config.setFlag(BuilderFlag::kINT8);
    if (!options.keep_fp32) return;
    config.setFlag(BuilderFlag::kPREFER_PRECISION_CONSTRAINTS);
    keep_fp32_layers(network);
}

#endif

void choose_tactics(IBuilderConfig& config, const BuildOptions& options) {
    config.clearFlag(BuilderFlag::kTF32);  // It would round FP32 products to 10 bits.
    config.setProfilingVerbosity(ProfilingVerbosity::kDETAILED);
#if TENSORRT_AT_LEAST(8, 6)
    config.setBuilderOptimizationLevel(options.level);
    // These releases have kernels of their own for every layer: no cuDNN or cuBLAS is loaded.
    config.setTacticSources(bit(TacticSource::kEDGE_MASK_CONVOLUTIONS) |
                            bit(TacticSource::kJIT_CONVOLUTIONS));
#else
    static_cast<void>(options);
#endif
#if !TENSORRT_AT_LEAST(8, 4)
    config.setMaxWorkspaceSize(size_t{512} << 20);  // The default is none at all.
#endif
}

void allow_batches(IBuilder& builder, IBuilderConfig& config, const INetworkDefinition& network,
                   const BuildOptions& options) {
    IOptimizationProfile* profile = builder.createOptimizationProfile();
    for (int i = 0; i < network.getNbInputs(); ++i) {
        const ITensor& input = *network.getInput(i);
        const auto allow = [&](OptProfileSelector which, int batch) {
            Dims shape = input.getDimensions();
            shape.d[0] = batch;
            succeed(profile->setDimensions(input.getName(), which, shape), "set the batch sizes");
        };
        allow(OptProfileSelector::kMIN, options.min_batch);
        allow(OptProfileSelector::kOPT, options.max_batch);
        allow(OptProfileSelector::kMAX, options.max_batch);
    }
    succeed(config.addOptimizationProfile(profile) >= 0, "set the batch sizes");
}

ITensor& find_tensor(const INetworkDefinition& network, const std::string& name) {
    for (int i = 0; i < network.getNbLayers(); ++i) {
        const ILayer& layer = *network.getLayer(i);
        for (int j = 0; j < layer.getNbOutputs(); ++j)
            if (layer.getOutput(j)->getName() == name) return *layer.getOutput(j);
    }
    throw std::runtime_error("The ONNX file has no tensor called " + name + ".");
}

// The builder drops the layers that no output needs.
void end_at(INetworkDefinition& network, const std::vector<std::string>& names) {
    while (network.getNbOutputs() > 0) network.unmarkOutput(*network.getOutput(0));
    for (const std::string& name : names) network.markOutput(find_tensor(network, name));
}

}  // namespace

Builder::Builder(const std::string& timings)
    : builder_(owned(createInferBuilder(logger()), "start its builder")),
      config_(owned(builder_->createBuilderConfig(), "configure its builder")),
      timings_(owned(
          config_->createTimingCache(timings.empty() ? nullptr : timings.data(), timings.size()),
          "read the timing cache")) {}

std::string Builder::plan(const std::string& onnx, const BuildOptions& options) {
    const auto network = owned(builder_->createNetworkV2(NETWORK_FLAGS), "make a network");
    const auto parser = owned(nvonnxparser::createParser(*network, logger()), "make a parser");
    if (!parser->parse(onnx.data(), onnx.size())) {
        const std::string reason = parser->getNbErrors() ? parser->getError(0)->desc() : "";
        throw std::runtime_error("TensorRT could not parse the ONNX file. " + reason);
    }
    if (!options.outputs.empty()) end_at(*network, options.outputs);

    const auto config = owned(builder_->createBuilderConfig(), "configure its builder");
    choose_types(*config, *network, options);
    choose_tactics(*config, options);
    allow_batches(*builder_, *config, *network, options);
    // TensorRT 8.6 logs that it will not use saved timings, but does use them.
    config->setTimingCache(*timings_, /*ignoreMismatch=*/true);
    return bytes_of(
        *owned(builder_->buildSerializedNetwork(*network, *config), "build the engine"));
}

std::string Builder::timings() const {
    return bytes_of(*owned(timings_->serialize(), "save its timings"));
}

}  // namespace darknet2trt
