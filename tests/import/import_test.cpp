#include "import/import.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "analyze/analyze.h"
#include "import/reader.h"
#include "import/text/quantities.h"
#include "platform/error.h"
#include "profile/validate.h"

namespace layerprof::import {
namespace {

using analyze::Result;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::ThrowsMessage;

std::vector<Result> results_of(const std::string& content) {
  profile::ByteStream stream = profile::ByteStream::from_memory("file", content);
  return analyze::analyze_profiles(read_profiles(stream)).results;
}

Result result_of(const std::string& content) { return results_of(content).at(0); }

std::string warning(const Result& result, const std::string& kind) {
  const auto found = std::ranges::find(
      result.context.warnings, kind, [](const profile::Warning& one) { return name_of(one.kind); });
  return found == result.context.warnings.end() ? "" : found->text;
}

std::map<std::string, double> own_times(
    const Result& result,
    analyze::Figure analyze::LayerRow::* figure = &analyze::LayerRow::self_ms) {
  std::map<std::string, double> times;
  for (const analyze::LayerRow& layer : result.layers) {
    if (layer.*figure > 0.0) times[layer.path] = *(layer.*figure);
  }
  return times;
}

// Times are in milliseconds.
std::string event(const std::string& category, const std::string& name, int start, int duration,
                  int thread = 1, const std::string& arguments = "") {
  return fmt::format(
      R"({{"ph": "X", "cat": "{}", "name": "{}", "pid": 1, "tid": {}, "ts": {}000, "dur": {}000, "args": {{{}}}}})",
      category, name, thread, start, duration, arguments);
}

std::string trace(const std::vector<std::string>& events) {
  std::string text = R"({"traceEvents": [)";
  for (const std::string& one : events) text += (&one == &events.front() ? "\n" : ",\n") + one;
  return text + R"(], "distributedInfo": {"rank": 3}})";
}

// Whether or not the file is its own, and whichever readers the list has.
TEST(EveryReader, GivesASoundProfileOrAnErrorForAnyMixOfFormats) {
  const std::string pieces[] = {"Layer,Time (ms)\n",
                                "a.b,1.5\n",
                                "a: 2 ms\n",
                                "==1== Profiling result:\n",
                                "Type Time(%) Time Calls Avg Min Max Name\n",
                                "1.00% 2ms 3 4ms 5ms 6ms k\n",
                                "Name Self CPU % Self CPU # of Calls\n",
                                "op 1.00% 2ms 3\n",
                                "Module | Self CPU total | CPU total\n",
                                "├── a | 1ms | 2ms\n",
                                "Start (ns),Duration (ns),Strm,Name\n",
                                "1,2,3,k\n",
                                "layerName;execStatus;realTime\n",
                                "a;EXECUTED;1\n",
                                "\n",
                                "----\n",
                                "\"",
                                "x: ",
                                "[",
                                "]",
                                ",",
                                event("cpu_op", "a", 1, 2),
                                event("Node", "a_kernel_time", 1, 2),
                                event("Session", "model_run", 1, 5),
                                R"({"name": "a", "averageMs": 1})"};
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  int read_count = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::string content;
    for (int piece = 0; piece < 20; ++piece) content += pieces[random() % std::size(pieces)];
    for (const Reader& reader : all_readers()) {
      profile::ByteStream stream = profile::ByteStream::from_memory("file", content);
      Input input(stream);
      try {
        for (const profile::Profile& profile : reader.read(input)) {
          EXPECT_EQ(profile::find_fault(profile), std::nullopt) << reader.name << "\n" << content;
          ++read_count;
        }
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), HasSubstr("file")) << reader.name;
      }
    }
  }
  EXPECT_GT(read_count, 200);
}

TEST(OwnFiles, AreToldFromTheTablesOfUsers) {
  const std::pair<const char*, OwnFile> files[] = {
      {R"({"lprof_version":1})", OwnFile::lprof},
      {R"({"layerprof_trace_version":1,"traceEvents":[]})", OwnFile::trace},
      {"label,path,type,calls,self_ms,total_ms\n", OwnFile::report},
      {"net\n2 ms in all\n\nLayer  Total ms  Share\n", OwnFile::report},
      {"My net\n\nLayer  Time (ms)  Share\n", OwnFile::none},
      {"label,path,time_ms\n", OwnFile::none},
      {R"({"traceEvents":[]})", OwnFile::none}};
  for (const auto& [content, kind] : files) {
    profile::ByteStream stream = profile::ByteStream::from_memory("file", content);
    EXPECT_EQ(own_file_kind(stream), kind) << content;
  }
}

TEST(Decimals, KeepEveryNanosecondSinceTheEpoch) {
  EXPECT_EQ(scale_decimal("1798196008123456.789", 3), 1'798'196'008'123'456'789);
  EXPECT_EQ(scale_decimal("1.5e-3", 6), 1500);
  EXPECT_EQ(scale_decimal("0.0005", 3), 1);
  for (const char* text : {"", ".", "nan", "1e", "1.2.3", "99999999999999999999"}) {
    EXPECT_EQ(scale_decimal(text, 3), std::nullopt) << text;
  }
}

TEST(Kineto, BackwardAndKernelsGoToTheLayerOfTheirForwardOperator) {
  const Result result = result_of(trace({
      event("python_function", "nn.Module: Linear_0", 1, 10),
      event("cpu_op", "aten::t", 2, 1, 1, R"("Sequence number": 7, "Fwd thread id": 0)"),
      event("python_function", "nn.Module: Linear_1", 11, 10),
      event("cpu_op", "aten::mm", 12, 5, 1, R"("Sequence number": 7, "Fwd thread id": 0)"),
      event("cpu_op", "MmBackward0", 30, 6, 2, R"("Sequence number": 7, "Fwd thread id": 1)"),
      event("cpu_op", "aten::mm", 31, 4, 2),
      event("cuda_runtime", "cudaLaunchKernel", 32, 1, 2, R"("correlation": 5)"),
      event("kernel", "gemm", 40, 8, 7, R"("correlation": 5, "device": 0, "stream": 7)"),
      event("kernel", "orphan", 44, 6, 8, R"("correlation": 6, "device": 0, "stream": 8)"),
      event("gpu_user_annotation", "shadow", 40, 10, 7),
  }));
  EXPECT_THAT(own_times(result, &analyze::LayerRow::backward_self_ms),
              ElementsAre(Pair("Linear_1", 6)));
  EXPECT_THAT(own_times(result, &analyze::LayerRow::device_self_ms),
              ElementsAre(Pair("Linear_1", 8)));
  EXPECT_EQ(result.ops.at(0).name, "aten::mm");
  EXPECT_EQ(result.ops.at(0).device_ms, 8);
  EXPECT_EQ(result.device.busy_ms, 10);
  EXPECT_EQ(result.device.unlaunched_ms, 6);
  EXPECT_EQ(result.profiled_ms, 49);
  EXPECT_EQ(result.context.rank, 3);
}

TEST(Kineto, NamesThatWereNotEscapedAreMended) {
  for (const std::string name :
       {"say \"hi\", then", "C:\\data\\x", "ends\\", "two\nlines", "a\"}b"}) {
    const Result result = result_of(trace(
        {event("cpu_op", "a", 1, 1), event("cpu_op", name, 2, 5), event("cpu_op", "b", 8, 1)}));
    ASSERT_EQ(result.ops.size(), 3) << name;
    EXPECT_EQ(result.ops[0].name, name);
    EXPECT_THAT(warning(result, "damaged-input"), HasSubstr("mended in 1 place"));
  }
}

TEST(Kineto, OddValuesInArgumentsCostNothing) {
  const Result result = result_of(trace(
      {event("cpu_op", "a\xFF", 1, 1, 1, R"("x": nan, "y": -inf, "z": 99999999999999999999999,)"),
       event("cpu_op", "b", 2, 1), ""}));
  EXPECT_EQ(result.ops.size(), 2);
  EXPECT_TRUE(result.context.lost.empty());
}

TEST(Kineto, AnEventWithNoTimeIsCountedWithItsPlace) {
  const std::string bad = R"({"ph": "X", "cat": "cpu_op", "name": "b", "ts": nan, "dur": 1})";
  const std::string text = trace({event("cpu_op", "a", 1, 1), bad, event("cpu_op", "c", 3, 1)});
  EXPECT_THAT(
      warning(result_of(text), "damaged-input"),
      HasSubstr(fmt::format("1 event could not be read, the first at byte {}", text.find(bad))));
}

TEST(Kineto, ACutOrAHoleAnywhereCostsOnlyTheEventsThatItTouches) {
  // Several pieces long, so that the seams between them are tested too.
  constexpr int count = 22'000;
  std::vector<std::string> events;
  events.reserve(count);
  for (int index = 0; index < count; ++index)
    events.push_back(event("cpu_op", "op", 100'000 + 2 * index, 1));
  const std::string whole = trace(events);
  const size_t first = whole.find('\n') + 1;
  const size_t stride = events[0].size() + 2;
  EXPECT_EQ(result_of(whole).ops.at(0).calls, count);
  EXPECT_EQ(warning(result_of(whole), "damaged-input"), "");

  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 12; ++trial) {
    const size_t place = first + stride + random() % (stride * (count - 5));
    const Result cut = result_of(whole.substr(0, place));
    EXPECT_EQ(cut.ops.at(0).calls, (place - first + 2) / stride) << place;
    EXPECT_THAT(warning(cut, "damaged-input"), HasSubstr("cut off"));
    const Result holed = result_of(std::string(whole).replace(place, 40, 40, '\0'));
    EXPECT_GE(holed.ops.at(0).calls, count - 2) << place;
    EXPECT_NE(warning(holed, "damaged-input"), "");
  }
}

TEST(Kineto, AbsurdNestingIsOneDamagedEvent) {
  const Result result =
      result_of(trace({event("cpu_op", "a", 1, 1, 1, R"("x": )" + std::string(100'000, '[')),
                       event("cpu_op", "b", 2, 1)}));
  EXPECT_EQ(result.ops.size(), 1);
  EXPECT_EQ(result.context.lost.at("damaged_events"), 1);
}

TEST(Trtexec, AFusedLayersTimeGoesToItsConvolution) {
  const Result result = result_of(R"([{"count": 5}
    , {"name": "w + /block/conv/Conv + /block/act/Relu", "timeMs": 10, "averageMs": 2}
    , {"name": "Reformatting CopyNode for Input Tensor 0 to x", "timeMs": 5, "averageMs": 1}])");
  EXPECT_THAT(own_times(result), ElementsAre(Pair("(inserted)", 1), Pair("block.conv", 2)));
  EXPECT_TRUE(result.is_device_clock);
}

TEST(Trtexec, ALayerWithNoTimeIsCountedAsLost) {
  const Result result = result_of(R"([{"count": 5}, {"name": "a", "averageMs": 2},
    {"name": "b", "averageMs": nan}, {"name": "c", "averageMs": 1}])");
  EXPECT_THAT(own_times(result), ElementsAre(Pair("a", 2), Pair("c", 1)));
  EXPECT_EQ(result.context.lost.at("damaged_events"), 1);
}

TEST(Nsight, ARowOfUnitsLeavesThoseOfTheHeadings) {
  const Result result = result_of(
      "Time (%),Total Time (ns),Num Calls,Avg (ns),Min (ns),Name\n%,-,-,-,-,\n"
      "100,3000000,2,1500000,1000000,cudaMalloc\n");
  EXPECT_EQ(result.api.at(0).total_ms, 3);
}

TEST(Tables, HoweverTheyAreSavedGiveTheSameTimes) {
  const std::string clean = "Layer,Time (ms)\nblock.conv,1234.5\nfc,0.25\n";
  std::string utf16 = "\xFF\xFE";
  for (const char byte : clean) (utf16 += byte) += '\0';
  const std::string forms[] = {
      clean,
      utf16,
      utf16.substr(2),
      "\xEF\xBB\xBFLayer,Time (ms)\r\nblock.conv,1234.5\r\n\r\nfc,0.25\r\n",
      "My run;\n;\nLayer;Time (ms)\nblock.conv;1.234,5\nfc;0,25\n;\n",
      "Layer,Time (ms)\n\"block.conv\",\"1,234.5\"\nfc,0.25",
      "Layer\tTime [\xB5s]\nblock.conv\t1 234 500\nfc\t250\n",
      "| Layer | Time |\n|---|--:|\n| `block.conv` | **1.2345 s** |\n| fc | 250 µs |\n",
      "\x1b[1mLayer       Time (ms)\x1b[0m\n\x1b[32mblock.conv\x1b[0m  1234.5\nfc          0.25\n",
      "Layer,Note,Time （ms）\nblock.conv,\"two\nlines\",１２３４.５\nfc,,0.25\n",
      "Std (ms),Layer,Time (ms)\n9,block.conv,1234.5\n9,fc,0.25\n",
      "Layer,Calls,Time (ms),Std\n,-,-,ms\nblock.conv,1,1234.5,9\nfc,1,0.25,9\n",
      "Layer;Time ± std (ms)\nblock.conv;1234,5 ± 9\nfc;0,25 ± 0,1\n",
      "Note,Layer,Time (ms)\n\"two\nlines\",block.conv,1234.5\n,fc,0.25\n",
      "NVRTC build\nLayer,Time (ms)\nblock.conv,1234.5\nfc,0.25\n",
      "block.conv: 1,234.5 ms\nfc: 0.25 ms\n",
      "block.conv: 1.234,5 ms\nfc: 0,25 ms\n",
      "[rank0]: Layer,Time (ms)\n[rank0]: block.conv,1234.5\n[rank0]: fc,0.25\n",
      "2026-01-05 10:00:01,123 INFO block.conv: 1234.5 ms\n10:00:02 INFO fc: 250 us\n"};
  for (const std::string& form : forms) {
    ASSERT_EQ(results_of(form).size(), 1) << form;
    const Result result = result_of(form);
    EXPECT_THAT(own_times(result), ElementsAre(Pair("block.conv", 1234.5), Pair("fc", 0.25)))
        << form;
    EXPECT_TRUE(result.context.warnings.empty()) << form;
  }
}

TEST(Tables, WhatIsAmbiguousIsRefusedWithItsCause) {
  const std::pair<const char*, const char*> tables[] = {
      {"Layer;Time (ms)\na;1,234\nb;2,500\n", "line 2: '1,234' may have a decimal comma"},
      {"Layer;Time (ms)\na;1,5\nb;2.5\n", "line 3: '2.5' has another decimal mark"},
      {"Layer,Time (ms)\na,1,5\nb,2,5\n", "line 2, has more cells"},
      {"a: 1,234 ms\nb: 56 ms\n", "line 1: '1,234 ms' may have a decimal comma"},
      {"// Step 3\n{\"traceEvents\": []}", "other text before it"},
      {"Layer,Time\na,1\nb,2\n", "'Time' has no unit"},
      {"Layer,Parameters\na,1\nb,2\n", "no times"}};
  for (const auto& table : tables) {
    EXPECT_THAT([&] { result_of(table.first); }, ThrowsMessage<Error>(HasSubstr(table.second)));
  }
}

TEST(Tables, AParentsRowIsNotCountedTwiceAndATotalIsACheck) {
  const Result result =
      result_of("name,ms\nblock,10\nblock.a,4\nblock.b,5\nfc,-\nbad,1O\nTotal,12\n");
  EXPECT_THAT(own_times(result),
              ElementsAre(Pair("block", 1), Pair("block.a", 4), Pair("block.b", 5)));
  EXPECT_EQ(result.layers.back().self_ms, std::nullopt);
  EXPECT_EQ(result.unattributed_ms, 2);
  EXPECT_THAT(warning(result, "damaged-input"), AllOf(HasSubstr("1 row"), HasSubstr("line 6")));
  EXPECT_NE(warning(result_of("name,ms\na,4\nb,5\nTotal,5\n"), "double-counted"), "");
}

TEST(Tables, TheRowsOfALayerThatIsCalledTwiceAreAllInItsParents) {
  const Result result = result_of("name,ms\nblock,10\nblock.relu,2\nblock.conv,4\nblock.relu,3\n");
  EXPECT_THAT(own_times(result),
              ElementsAre(Pair("block", 1), Pair("block.conv", 4), Pair("block.relu", 5)));
}

TEST(Tables, ABadFirstRowOrASlashInANameCostsNoOtherRow) {
  const Result result = result_of("name,ms\nfirst,#DIV/0!\nnet/a,4\nnet/b,5\n");
  EXPECT_THAT(own_times(result), ElementsAre(Pair("net/a", 4), Pair("net/b", 5)));
  EXPECT_THAT(warning(result, "damaged-input"), HasSubstr("line 2"));
}

TEST(Nvprof, CsvTakesItsUnitsFromTheRowBelowItsHeadings) {
  const Result result = result_of(R"csv(==1== Profiling result:
"Type","Time(%)","Time","Calls","Avg","Min","Max","Name"
,%,ms,,us,us,us,
"GPU activities",90.000000,2.500000,5,500.000000,100.000000,900.000000,"add(int*, int)"
"API calls",100.000000,7.000000,1,7000.000000,7000.000000,7000.000000,"cudaMalloc"
)csv");
  EXPECT_EQ(result.kernels.at(0).name, "add(int*, int)");
  EXPECT_EQ(result.kernels.at(0).total_ms, 2.5);
  EXPECT_EQ(result.kernels.at(0).max_ms, 0.9);
  EXPECT_EQ(result.api.at(0).total_ms, 7);
}

TEST(TorchTable, AKernelsTimeIsNotCountedTwice) {
  const Result result = result_of(R"(
Name  Self CPU %  Self CPU  CPU total %  CPU total  CPU time avg  Self CUDA  Self CUDA %  CUDA total  CUDA time avg  CPU Mem  Self CPU Mem  # of Calls
step  20.00%  2.000ms  100.00%  10.000ms  10.000ms  0.000us  0.00%  3.000ms  3.000ms  0 B  -4.00 KB  1
step  0.00%  0.000us  0.00%  0.000us  0.000us  3.100ms  103.00%  3.100ms  3.100ms  0 B  0 B  1
aten::mm  30.00%  3.000ms  30.00%  3.000ms  1.500ms  3.000ms  100.00%  3.000ms  1.500ms  4.00 KB  4.00 KB  2
void gemm<float, 4>(fl...  0.00%  0.000us  0.00%  0.000us  0.000us  3.000ms  100.00%  3.000ms  1.500ms  0 B  0 B  2
Self CPU time total: 10.000ms
Self CUDA time total: 3.000ms)");
  ASSERT_EQ(result.kernels.size(), 1);
  EXPECT_EQ(result.kernels[0].total_ms, 3);
  EXPECT_EQ(result.ops.at(0).device_ms, 3);
  EXPECT_THAT(warning(result, "events-lost"), HasSubstr("only 50%"));
}

}  // namespace
}  // namespace layerprof::import
