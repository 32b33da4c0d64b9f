"""A tiny BERT under Hugging Face's Trainer. It knows nothing of remotetrial."""

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
    set_seed,
)

[args] = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
set_seed(args.seed)
texts = [{"input_ids": ids, "labels": int(ids[0] < 10)} for ids in torch.randint(1, 20, (500, 8))]
sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2}
model = BertForSequenceClassification(BertConfig(vocab_size=20, num_hidden_layers=1, **sizes))

trainer = Trainer(model, args, train_dataset=texts[:400], eval_dataset=texts[400:])
trainer.train()
trainer.save_model()
