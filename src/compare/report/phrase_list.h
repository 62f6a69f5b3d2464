// PHRASE(name, English, Chinese), where {1} to {9} are blanks. The includer defines the macro.
// clang-format off
PHRASE(TITLE, "{1} against {2}", "{1} 与 {2} 的对比")
PHRASE(NAME, "Name", "名称")
PHRASE(VALUE, "Value", "值")
PHRASE(REMARK, "Remark", "说明")
PHRASE(YES, "yes", "是")
PHRASE(NO, "no", "否")

PHRASE(FASTER, "{1} trains at {3} times the speed of {2}.", "{1} 的训练速度是 {2} 的 {3} 倍。")
PHRASE(SLOWER, "{1} trains at only {3} times the speed of {2}.", "{1} 的训练速度仅为 {2} 的 {3} 倍。")
PHRASE(NO_GAIN, "The difference between {1} and {2} is inside the noise.",
       "{1} 与 {2} 的差异在噪声范围之内。")
PHRASE(UNSTEADY, "Runs of one side differed by {1}, which could hide a real gain. Compare again on "
       "a quieter machine, or with a higher max_steps.",
       "同侧各次运行相差 {1}，可能掩盖真实的收益。请在机器更空闲时重试，或增大 max_steps。")
PHRASE(RUN_FAILED, "A run with {1} failed, so there is no gain to report.",
       "{1} 的一次运行失败，因此无法给出收益。")
PHRASE(GAIN, "Gain", "收益")
PHRASE(INTERVAL, "95% interval {1} to {2}", "95% 置信区间 {1} 至 {2}")
PHRASE(FROM_A, "A: {1}", "A：{1}")
PHRASE(LOSSES_AGREE, "Losses agree", "损失是否一致")
PHRASE(REWARDS_AGREE, "Rewards agree", "奖励是否一致")
PHRASE(GAP, "at most {1} apart", "最大相差 {1}")
PHRASE(SAME_COMPLETIONS, "Same completions", "生成结果是否相同")
PHRASE(FROM_STEP, "they differ from step {1}", "自第 {1} 步起不同")
PHRASE(EXPLAINS_ONLY, "never changes the verdict", "不影响结论")

PHRASE(SPEED, "Speed", "速度")
PHRASE(METHOD, "Each side ran {1} times, each time in a fresh process, in the order A B B A. A run "
       "took {2} steps, of which the first {3} were left out as warm-up. The gain is B's speed over "
       "A's, less one, and its interval comes from the rounds' ratios, not from single steps.",
       "两侧各运行 {1} 次，每次都使用新进程，按 A B B A 的顺序交替。每次运行 {2} 步，前 {3} 步作为预热不计入。"
       "收益为 B 与 A 的速度之比减一，其置信区间由各轮的比值得出，而不是由单步得出。")
PHRASE(THRESHOLD, "A difference counts only if its whole interval lies beyond the threshold of {1}: "
       "the greater of {2} and the scatter among runs of one side, which was {3}.",
       "只有整个置信区间都超出阈值 {1} 时，差异才成立。阈值取 {2} 与同侧各次运行的离散度（本次为 {3}）中的较大者。")
PHRASE(OTHER_TOKENS, "The sides' steps hold different numbers of tokens, so the gain compares "
       "tokens per second, not step times.",
       "两侧每步的 token 数不同，因此收益比较的是每秒 token 数，而不是每步耗时。")
PHRASE(SAMPLED_TOKENS, "A step samples, scores and learns. Its tokens are those that it sampled, "
       "whether or not it learned from them.",
       "每一步包括采样、打分和学习。其 token 数指采样得到的 token，无论是否用于学习。")
PHRASE(IMAGE_TOKENS, "A step's tokens are those that it trained on: an image's patches and its "
       "prompt's tokens, once for each time at which the image was trained.",
       "每步的 token 数指用于训练的 token：图像的图块及其提示的 token，图像每在一个时间点上训练一次便计一次。")
PHRASE(CHANGE, "Change", "变化")
PHRASE(MEAN_STEP, "Mean step time", "平均每步耗时")
PHRASE(MEAN_ROLLOUT, "Of that, sampling and scoring", "其中采样与打分")
PHRASE(STEP_TOKENS, "Tokens in a step", "每步 token 数")
PHRASE(TOKENS_PER_SECOND, "Tokens per second", "每秒 token 数")
PHRASE(PEAK_MEMORY, "Peak memory", "峰值内存")
PHRASE(GAIN_CHART, "The gain with its 95% interval, and each round's own",
       "收益及其 95% 置信区间，以及各轮的收益")
PHRASE(GAIN_AXIS, "Gain of B over A, %", "B 相对 A 的收益（%）")
PHRASE(ROUNDS, "Rounds", "各轮")
PHRASE(BELOW_THRESHOLD, "Within the threshold", "阈值以内")

PHRASE(RUNS, "Runs", "运行记录")
PHRASE(RUN, "Run", "运行")
PHRASE(SETTING, "Setting", "设置")
PHRASE(EXIT_STATUS, "Exit status", "退出状态")
PHRASE(EXIT_CODE, "exit code {1}", "退出码 {1}")
PHRASE(SIGNAL, "signal {1} ({2})", "信号 {1}（{2}）")
PHRASE(NOT_STARTED, "did not start", "未能启动")
PHRASE(WHOLE_TIME, "Whole run", "总耗时")
PHRASE(STEPS_CHART, "Every timed step, run by run", "各次运行中每个计时步的耗时")
PHRASE(STEP_AXIS, "Step time, ms", "每步耗时（ms）")
PHRASE(FAILURE, "What failed", "失败详情")
PHRASE(FAILED_RUN, "Run {1} ({2}) failed: {3}. The end of its log, {4}:",
       "运行 {1}（{2}）失败：{3}。其日志 {4} 的末尾：")
PHRASE(EMPTY_LOG, "(The log is empty.)", "（日志为空。）")

PHRASE(LOSSES, "Losses", "损失")
PHRASE(LOSS, "Loss", "损失")
PHRASE(STEP, "Step", "步")
PHRASE(LOSSES_DO_AGREE, "The losses agree: at no step are they more than {1} apart, and {2} is allowed.",
       "两侧损失一致：各步最大相差 {1}，容许值为 {2}。")
PHRASE(LOSSES_DIFFER, "The losses do not agree: at one step they are {1} apart, and {2} is allowed.",
       "两侧损失不一致：各步最大相差 {1}，容许值为 {2}。")
PHRASE(LOSSES_NOT_FINITE, "The losses do not agree: some are not finite.",
       "两侧损失不一致：其中有非有限值。")
PHRASE(CHANGES_LEARNING, "The key {1} changes what is learned, so the losses may well differ.",
       "设置项 {1} 会改变学习的内容，因此损失不同属于正常现象。")
PHRASE(FIRST_LOSS, "Loss at the first step", "第一步的损失")
PHRASE(LAST_LOSS, "Loss at the last step", "最后一步的损失")
PHRASE(LOSS_CHART, "The loss at each step of the first round", "第一轮中每一步的损失")

PHRASE(COMPLETIONS, "Completions", "生成结果")
PHRASE(REWARD, "Mean reward", "平均奖励")
PHRASE(COMPLETIONS_AGREE, "The sides sampled the same tokens at every step of every round.",
       "在每一轮的每一步，两侧采样得到的 token 都相同。")
PHRASE(COMPLETIONS_DIFFER, "The sides sampled other tokens from step {1} on.",
       "自第 {1} 步起，两侧采样得到的 token 不同。")
PHRASE(CHANGES_SAMPLING, "The key {1} changes what is sampled or learned, so they may well differ.",
       "设置项 {1} 会改变采样或学习的内容，因此生成结果不同属于正常现象。")
PHRASE(ROUNDING, "Rounding can turn a near tie between two tokens, and all that follows then differs. "
       "With precision=fp32 that is rare.",
       "两个 token 的概率相近时，舍入可能改变采样结果，其后的内容便全部不同。使用 precision=fp32 时这种情况很少见。")

PHRASE(REWARDS, "Rewards", "奖励")
PHRASE(REWARDS_DO_AGREE, "The mean rewards agree: at no step are they more than {1} apart, and {2} is allowed.",
       "两侧平均奖励一致：各步最大相差 {1}，容许值为 {2}。")
PHRASE(REWARDS_DIFFER, "The mean rewards do not agree: at one step they are {1} apart, and {2} is allowed.",
       "两侧平均奖励不一致：各步最大相差 {1}，容许值为 {2}。")
PHRASE(REWARDS_MISSING, "The mean rewards do not agree: at some step, every reward failed.",
       "两侧平均奖励不一致：某一步的奖励全部计算失败。")
PHRASE(FIRST_REWARD, "Mean reward at the first step", "第一步的平均奖励")
PHRASE(LAST_REWARD, "Mean reward at the last step", "最后一步的平均奖励")
PHRASE(REWARD_CHART, "The mean reward at each step of the first round", "第一轮中每一步的平均奖励")

PHRASE(PROFILE, "Profile", "性能剖析")
PHRASE(PROFILE_NOT_TAKEN, "{1}: nothing was profiled, as a timed run failed.",
       "{1}：计时运行失败，因此未做剖析。")
PHRASE(PROFILE_FAILED, "{1}: a profiled run failed. The verdict rests on the timed runs alone.",
       "{1}：剖析运行失败。结论只依据计时运行。")
PHRASE(PROFILE_OTHER_DEVICE, "{1}: the sides ran on different devices.", "{1}：两侧运行在不同的设备上。")
PHRASE(PROFILE_OTHER_TOKENS, "{1}: the sides' steps hold different numbers of tokens.",
       "{1}：两侧每步的 token 数不同。")
PHRASE(PROFILE_UNTYPICAL, "{1}: a profiled step's time is over {2} away from that of its side's "
       "timed steps, so it may not explain them.",
       "{1}：被剖析的步与同侧计时步的耗时相差超过 {2}，因此未必能解释计时结果。")
PHRASE(PROFILE_SOUND, "{1}: both sides did the same work on the same device, and their profiled "
       "steps are within {2} of their timed ones.",
       "{1}：两侧在同一设备上完成相同的工作，且被剖析的步与计时步的耗时相差不超过 {2}。")
PHRASE(PROFILE_EXPLAINS, "From A to B, a step's kernel launches go from {1} to {2}, its computing "
       "changes by {3} and its idle time by {4}.",
       "从 A 到 B，每步的内核启动次数由 {1} 变为 {2}，计算时间变化 {3}，空闲时间变化 {4}。")
PHRASE(PROFILE_OF_RANKS, "From A to B, communication that is not overlapped changes by {1}. With several "
       "ranks, these are the figures of rank 0, and communication includes its waits for the others.",
       "从 A 到 B，未重叠的通信时间变化 {1}。使用多个 rank 时，此处为 rank 0 的数据，通信时间包含其等待其他 rank 的时间。")
PHRASE(UPDATES_ONLY, "Only the updates' kernels are traced, so sampling and scoring count as idle time.",
       "剖析只跟踪更新阶段的内核，因此采样与打分计入空闲时间。")
PHRASE(LAUNCHES, "Kernel launches in a step", "每步内核启动次数")
PHRASE(DISTINCT_KERNELS, "Distinct kernels", "内核种类数")
PHRASE(MFU, "Model FLOP/s utilisation", "模型算力利用率（MFU）")
PHRASE(PHASE, "Phase", "阶段")
PHRASE(COMPUTING, "Computing", "计算")
PHRASE(COMMUNICATION, "Communication, not overlapped", "通信（未重叠）")
PHRASE(OVERLAPPED, "Overlapped", "计算与通信重叠")
PHRASE(IDLE, "Idle", "空闲")
PHRASE(PROFILED_STEP, "Profiled step", "被剖析的步")
PHRASE(PHASE_CHART, "Where a profiled step's time goes", "被剖析的步的时间分布")

PHRASE(ENVIRONMENT, "Environment", "环境")
PHRASE(DATE, "date", "日期")
PHRASE(SYSTEM, "system", "系统")
PHRASE(FAULT, "{1}. Cost: {2}. Fix: {3}.", "{1}。影响：{2}。解决办法：{3}。")
PHRASE(INPUTS, "Model and data", "模型与数据")
PHRASE(INPUT, "Input", "输入")
PHRASE(SIDE, "Side", "所属")
PHRASE(DIGEST, "Digest of its contents", "内容摘要")
PHRASE(MODEL_FILE, "Model: {1} ({2})", "模型：{1}（{2}）")
PHRASE(DATA_FILE, "Data: {1} ({2})", "数据：{1}（{2}）")
PHRASE(TOKENS, "Data: the tokens and masks that are trained on", "数据：用于训练的 token 与掩码")
PHRASE(PROMPTS, "Data: the prompts' tokens and their rows", "数据：提示的 token 及其所在的行")
PHRASE(CAPTIONS, "Data: the captions and their rows, without the pictures", "数据：图像描述及其所在的行（不含图片）")
PHRASE(RANDOM_TOKENS, "Data: random tokens, made from the seed", "数据：由种子生成的随机 token")
PHRASE(SETTINGS, "Settings", "设置")
PHRASE(KEY, "Key", "设置项")
PHRASE(VARIED, "{1} (varied)", "{1}（对比项）")
