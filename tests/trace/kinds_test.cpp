// The kinds of tensors, from their stacks and their lifetimes.
#include <gtest/gtest.h>

#include <deque>

#include "shim/base/units.h"
#include "tracer/record/kind_rules.h"

namespace hbmshim::test {
namespace {

using enum trace::TensorKind;

class Kinds : public testing::Test {
 protected:
  using Site = trace::KindRules::Site;
  using Tensor = trace::KindRules::Subject;

  // Each frame is a file and a function, innermost first.
  static Site site(const std::vector<trace::PythonFrame>& frames) {
    std::vector<const trace::PythonFrame*> pointers;
    pointers.reserve(frames.size());
    for (const trace::PythonFrame& frame : frames) pointers.push_back(&frame);
    return {trace::clues_in(pointers)};
  }

  Tensor& make(Site& from, std::uint64_t bytes = 512) {
    steps_ += rules_.enter(from.clues, [](const Tensor&, trace::TensorKind) {}) ? 1 : 0;
    Tensor& tensor = tensors_.emplace_back(Tensor{bytes, &from});
    rules_.born(tensor);
    return tensor;
  }

  const trace::PythonFrame call_{"/p/torch/nn/modules/module.py", "Module._call_impl"};
  const trace::PythonFrame step_{"/p/torch/optim/adam.py", "Adam.step"};
  Site weights_ = site({{"/p/torch/nn/modules/linear.py", "Linear.__init__"}});
  Site forward_ =
      site({{"/p/torch/nn/modules/linear.py", "Linear.forward"}, call_, {"/app/net.py", "Net.forward"}});
  Site backward_ = {{.in_backward = true}};
  Site optimizer_ = site({step_});

  trace::KindRules rules_;
  std::deque<Tensor> tensors_;
  int steps_ = 0;
};

TEST_F(Kinds, AGradientIsKnownAtOnceIfAWeightLacksOne) {
  make(weights_, 16 * kMiB);
  make(forward_);
  EXPECT_EQ(make(backward_, 8 * kMiB).kind, kActivations);
  Tensor& gradient = make(backward_, 17 * kMiB);  // from a free block that was not worth splitting
  EXPECT_EQ(gradient.kind, kGradients);
  EXPECT_EQ(make(backward_, 16 * kMiB).kind, kActivations);
}

TEST_F(Kinds, WhatOutlivesTheBackwardPassIsAGradientAndIsKnownTheNextTime) {
  Tensor& first = make(backward_, kMiB);
  EXPECT_EQ(first.kind, kActivations);
  make(forward_);
  EXPECT_EQ(first.kind, kGradients);
  rules_.gone(first);
  EXPECT_EQ(make(backward_, kMiB).kind, kGradients);
}

TEST_F(Kinds, AnOperationWhoseTensorsDieInThePassMakesNoGradients) {
  make(weights_, kMiB);
  Site softmax = backward_;
  rules_.gone(make(softmax, kMiB));
  // Plain SGD allocates nothing, so this one is gone before any other pass begins.
  rules_.gone(make(backward_, kMiB));
  make(forward_);
  EXPECT_EQ(make(softmax, kMiB).kind, kActivations);
  EXPECT_EQ(make(backward_, kMiB).kind, kGradients);
}

TEST_F(Kinds, AnOperationCanMakeBothKindsFromTheFirstPassOn) {
  make(weights_, kMiB);
  for (int step = 0; step < 2; ++step) {
    make(forward_);
    rules_.gone(make(backward_, 4096));
    Tensor& gradient = make(backward_, kMiB);
    EXPECT_EQ(gradient.kind, kGradients);
    rules_.gone(gradient);
  }
}

TEST_F(Kinds, OnlyWhatOutlivesTheOptimizersStepIsItsState) {
  Site start = site({{"/p/torch/optim/adam.py", "Adam._init_group"}, step_});
  Site momentum = optimizer_;
  EXPECT_EQ(make(start).kind, kOptimizerState);
  const Tensor& buffer = make(momentum);
  rules_.gone(make(optimizer_));
  make(forward_);
  EXPECT_EQ(buffer.kind, kOptimizerState);
  EXPECT_EQ(make(optimizer_).kind, kOther);
}

TEST_F(Kinds, PassesInsideAnOptimizersStepAreNotTheOptimizers) {
  const trace::PythonFrame closure{"/p/lightning/precision.py", "Precision._wrap_closure"};
  Site model = site({call_, closure, step_});
  Site clipping = site({{"/p/torch/nn/utils/clip_grad.py", "clip_grad_norm_"}, closure, step_});
  for (int step = 0; step < 3; ++step) {
    EXPECT_EQ(make(model).kind, kActivations);
    make(backward_);
    EXPECT_EQ(make(clipping).kind, kActivations);
    make(optimizer_);
  }
  EXPECT_EQ(steps_, 3);
}

TEST_F(Kinds, ARecomputedActivationIsNeitherAGradientNorANewStep) {
  make(weights_);
  make(forward_);
  make(backward_, kMiB);
  Site again =
      site({call_, {"/p/torch/utils/checkpoint.py", "_checkpoint_hook.__init__.<locals>.unpack_hook"}});
  EXPECT_EQ(make(again).kind, kActivations);
  EXPECT_EQ(steps_, 1);
}

TEST_F(Kinds, WhatDistributedTrainingAndResumingMakeIsNoActivation) {
  const trace::PythonFrame load{"/p/torch/serialization.py", "load"};
  const trace::PythonFrame gather{"/p/torch/distributed/fsdp/_flat_param.py", "FlatParamHandle.unshard"};
  Site buckets =
      site({{"/p/torch/nn/parallel/distributed.py", "DistributedDataParallel._pre_forward"}, call_});
  Site checkpoint = site({load, {"/app/train.py", "main"}});
  Site resumed = site({load, {"/p/transformers/trainer.py", "Trainer._load_optimizer_and_scheduler"}});
  Site gathered = site({gather, call_});
  EXPECT_EQ(make(buckets).kind, kBuckets);
  EXPECT_EQ(make(checkpoint).kind, kLoaded);
  EXPECT_EQ(make(resumed).kind, kOptimizerState);
  gathered.clues.in_backward = true;
  EXPECT_EQ(make(gathered).kind, kWeights);
}

TEST_F(Kinds, WhatAConstructorMakesIsWeightsOnceItsClassHasRunAsAModel) {
  Site net = site({{"/app/net.py", "Net.__init__"}});
  Site data = site({{"/app/net.py", "Corpus.__init__"}});
  const Tensor& parameter = make(net);
  const Tensor& corpus = make(data);
  make(forward_);
  EXPECT_EQ(parameter.kind, kWeights);
  EXPECT_EQ(make(net).kind, kWeights);
  EXPECT_EQ(corpus.kind, kOther);
}

}  // namespace
}  // namespace hbmshim::test
