// words SECONDS: sorts, formats and throws, so that its stacks pass through libstdc++.
#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <map>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <vector>

static size_t count_words(unsigned seed)
{
    std::map<std::string, int> counts;
    std::vector<std::string> words;
    for (int i = 0; i < 500; i++) {
        std::ostringstream word;
        word << rand_r(&seed) % 100 << '-' << std::hex << rand_r(&seed);
        words.push_back(word.str());
    }
    std::sort(words.begin(), words.end());
    for (const std::string &word : words) {
        std::string key = word.substr(0, word.find('-'));
        try {
            if (++counts[key] % 6 == 0)
                throw std::runtime_error(word);
        } catch (const std::runtime_error &) {
            counts.erase(key);
        }
    }
    return counts.size();
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? atof(argv[1]) : 1;
    auto work = [seconds] {
        for (unsigned seed = 0; clock() < seconds * CLOCKS_PER_SEC;)
            seed += count_words(seed);
    };
    std::thread other(work);
    work();
    other.join();
}
