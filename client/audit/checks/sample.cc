#include "client/audit/checks/sample.h"

#include <unistd.h>

#include "engine/crypto/blake2b.h"

namespace rxhash::audit {

absl::StatusOr<std::string> NewSampleSeed() {
  std::string seed(sizeof(Hash256), '\0');
  if (getentropy(seed.data(), seed.size()) == 0) return seed;
  return absl::InternalError(absl::StrCat("the system gives no random numbers: ", std::strerror(errno)));
}

Sample::Sample(SampleOptions options) : options_(std::move(options)), held_(options_.size) {
  for (uint64_t draw = 0; draw < options_.size; ++draw) expiries_.emplace(Work(), draw);
}

void Sample::Add(Candidate block) {
  recent_.push_back(std::move(block));
  if (recent_.size() <= kRememberedBlocks + kNewestBlocks) return;
  Offer(recent_.front());
  recent_.pop_front();
}

void Sample::DropFrom(uint64_t height) {
  while (!recent_.empty() && recent_.back().header.height >= height) recent_.pop_back();
}

void Sample::Offer(const Candidate& block) {
  work_ = crypto::Add(work_, crypto::Resize<3>(block.difficulty)).value;
  std::shared_ptr<const Candidate> kept;
  while (expiries_.top().first < work_) {
    const uint64_t draw = expiries_.top().second;
    expiries_.pop();
    if (!kept) kept = std::make_shared<const Candidate>(block);
    held_[draw] = kept;

    // u is (random + 1) / 2^64. Whole numbers give the same draws on every machine.
    crypto::Blake2b hash(sizeof(Hash256));
    hash.Update(AsBytes(options_.seed)).Update(BytesOf(draw)).Update(BytesOf(block.header.height));
    const crypto::WideUint<2> random = {{LoadBytes<uint64_t>(hash.Finish<sizeof(uint64_t)>().data()), 0}};
    const auto scaled_u = crypto::Add(random, crypto::WideUint<2>{{1, 0}}).value;
    expiries_.emplace(crypto::Divide(crypto::ShiftLeft(work_, 64), scaled_u).quotient, draw);
  }
}

std::vector<Candidate> Sample::Finish() {
  if (recent_.empty()) return {};
  for (const Candidate& block : recent_) Offer(block);
  std::map<uint64_t, const Candidate*> by_height;
  for (const auto& block : held_) by_height[block->header.height] = block.get();
  for (size_t i = recent_.size() - std::min(recent_.size(), kNewestBlocks); i < recent_.size(); ++i) {
    by_height[recent_[i].header.height] = &recent_[i];
  }
  std::vector<Candidate> blocks;
  blocks.reserve(by_height.size());
  for (const auto& [height, block] : by_height) blocks.push_back(*block);
  return blocks;
}

}  // namespace rxhash::audit
