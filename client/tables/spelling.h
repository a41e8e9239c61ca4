// What a mistyped word may have been meant to be.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

namespace rxhash::tables {

// How many letters must be added, dropped, changed or swapped with their neighbour to turn one word into the other.
inline size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector distances(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& best = distances[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      best = std::min(
          {distances[i - 1][j] + 1, distances[i][j - 1] + 1, distances[i - 1][j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        best = std::min(best, distances[i - 2][j - 2] + 1);
    }
  }
  return distances.back().back();
}

// The index of the nearest of `known` that is one slip away from `word`, or two if the word is long.
inline std::optional<size_t> NearMiss(std::string_view word, const std::vector<std::string>& known) {
  std::optional<size_t> nearest;
  size_t limit = word.size() >= 8 ? 2 : 1;
  for (size_t i = 0; i < known.size(); ++i) {
    if (word.size() > known[i].size() + limit) continue;
    if (const size_t distance = EditDistance(word, known[i]); distance <= limit) {
      nearest = i;
      limit = distance;
    }
  }
  return nearest;
}

}  // namespace rxhash::tables
