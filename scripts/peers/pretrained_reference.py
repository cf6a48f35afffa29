"""What transformers, timm and PEFT make of some texts or images, for scripts/check_pretrained.

usage: pretrained_reference.py NAME EXAMPLES.npz RESULT.npz
"""

import sys

import numpy as np
import peft
import timm
import torch
import transformers
from PIL import Image

RANK = 4
ALPHA = 8
TARGETS = ["query", "value", "q_lin", "v_lin", "q_proj", "v_proj", "c_attn"]


def of_resnet(name, images):
    model = timm.create_model(f"hf_hub:{name}", pretrained=True, num_classes=0)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    x = torch.stack([prepare(image) for image in images])
    return model, lambda model: model(x), {}


def of_vit(name, images):
    model = transformers.AutoModel.from_pretrained(name, add_pooling_layer=False)
    # The model was trained on Pillow's resizing, which torchvision's only comes close to.
    x = transformers.ViTImageProcessorPil.from_pretrained(name)(images, return_tensors="pt")
    return model, lambda model: model(**x).last_hidden_state[:, 0], {}


def of_gpt2(name, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.eos_token
    x = tokenizer(texts, padding=True, return_tensors="pt")
    is_real = x.attention_mask.bool()
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokens = torch.where(is_real, x.input_ids, -1)
    return model, lambda model: model(**x).logits[is_real], {"tokens": tokens}


def of_encoder(name, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    x = tokenizer(texts, padding=True, truncation=True, max_length=24, return_tensors="pt")
    mask = x.attention_mask[:, :, None]

    def features(model):
        return (model(**x).last_hidden_state * mask).sum(1) / mask.sum(1)

    tokens = torch.where(x.attention_mask.bool(), x.input_ids, -1)
    return transformers.AutoModel.from_pretrained(name), features, {"tokens": tokens}


def main(name, examples_file, result_file):
    examples = np.load(examples_file)
    images = [Image.fromarray(pixels) for pixels in examples["images"]]
    if "resnet" in name or "vit" in name:
        model, run, result = (of_resnet if "resnet" in name else of_vit)(name, images)
    else:
        texts = examples["texts"].tolist()
        model, run, result = (of_gpt2 if "gpt2" in name else of_encoder)(name, texts)
    result["plain"] = run(model.eval())

    targets = TARGETS
    if "resnet" in name:
        targets = [key for key, part in model.named_modules() if isinstance(part, torch.nn.Conv2d)]
    model = peft.get_peft_model(
        model, peft.LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules=targets)
    )
    factors = [weight for weight in model.parameters() if weight.requires_grad]
    result["count"] = torch.tensor(sum(factor.numel() for factor in factors))
    # GPT-2's adapters are on one joint layer here, and a ResNet's are in another order.
    if "resnet" not in name and "gpt2" not in name:
        torch.manual_seed(0)
        for number, factor in enumerate(factors):
            factor.data.normal_(0, 0.03)
            result[f"factor_{number}"] = factor.T
        result["adapted"] = run(model.eval())
        result["adapted"].sin().sum().backward()
        result["gradient"] = torch.cat([factor.grad.T.flatten() for factor in factors])
    np.savez(result_file, **{key: value.detach().numpy() for key, value in result.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
