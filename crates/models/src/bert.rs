//! The forward pass of a BERT encoder, which is what most small embedding models are.
//!
//! A tensor framework would do the same, and add minutes to every cold build.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, Axis, AxisDescription, Slice};
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

/// The part of a model's `config.json` that its weights do not tell.
#[derive(Deserialize)]
pub(crate) struct Config {
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f32,
    vocab_size: usize,
    type_vocab_size: usize,
    pub(crate) max_position_embeddings: usize,
}

pub(crate) struct Bert {
    words: Array2<f32>,
    /// The embeddings of positions. That of the first segment is added to each, since every text is one segment.
    positions: Array2<f32>,
    norm: Norm,
    layers: Vec<Layer>,
    heads: usize,
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    attended: Linear,
    attended_norm: Norm,
    widen: Linear,
    narrow: Linear,
    output_norm: Norm,
}

struct Linear {
    weight: Array2<f32>,
    bias: Array1<f32>,
}

struct Norm {
    weight: Array1<f32>,
    bias: Array1<f32>,
    epsilon: f32,
}

/// Reads tensors, and holds each to the size that the configuration gives it.
struct Weights<'a> {
    tensors: SafeTensors<'a>,
    config: &'a Config,
}

impl Bert {
    pub(crate) fn load(config: &Config, bytes: &[u8]) -> Result<Self, String> {
        let width = config.hidden_size;
        let heads = config.num_attention_heads;
        if heads == 0 || width == 0 || !width.is_multiple_of(heads) || config.type_vocab_size == 0 {
            return Err("the sizes in its configuration do not fit together".to_owned());
        }
        let weights = Weights { tensors: SafeTensors::deserialize(bytes).map_err(|error| error.to_string())?, config };
        let table = |name: &str, rows| weights.matrix(&format!("embeddings.{name}_embeddings.weight"), rows, width);
        Ok(Self {
            words: table("word", config.vocab_size)?,
            positions: table("position", config.max_position_embeddings)?
                + table("token_type", config.type_vocab_size)?.row(0),
            norm: weights.norm("embeddings")?,
            layers: (0..config.num_hidden_layers).map(|number| weights.layer(number)).collect::<Result<_, _>>()?,
            heads,
        })
    }

    /// For each text, one row for each of its tokens. The texts pass through the layers end to end, without padding.
    pub(crate) fn encode(&self, texts: &[&[u32]]) -> Result<Vec<Array2<f32>>, String> {
        let tokens: Vec<usize> = texts.iter().copied().flatten().map(|token| *token as usize).collect();
        let places: Vec<usize> = texts.iter().flat_map(|text| 0..text.len()).collect();
        let is_within = |indices: &[usize], table: &Array2<f32>| indices.iter().all(|index| *index < table.nrows());
        if !is_within(&tokens, &self.words)
            || !is_within(&places, &self.positions)
            || texts.iter().any(|text| text.is_empty())
        {
            return Err("its tokenizer does not belong to its weights".to_owned());
        }
        let mut spans = Vec::with_capacity(texts.len());
        let mut start = 0;
        for text in texts {
            spans.push(start..start + text.len());
            start += text.len();
        }
        let mut states = self.norm.apply(self.words.select(Axis(0), &tokens) + self.positions.select(Axis(0), &places));
        for layer in &self.layers {
            states = layer.apply(states, &spans, self.heads);
        }
        Ok(spans.into_iter().map(|span| states.slice_axis(Axis(0), span.into()).to_owned()).collect())
    }
}

impl Layer {
    fn apply(&self, states: Array2<f32>, spans: &[Range<usize>], heads: usize) -> Array2<f32> {
        let [queries, keys, values] = [&self.query, &self.key, &self.value].map(|linear| linear.apply(&states));
        let mut mixed = Array2::zeros(states.dim());
        let head_size = states.ncols() / heads;
        for span in spans {
            for head in 0..heads {
                let columns = head * head_size..(head + 1) * head_size;
                let part = |axis: AxisDescription| {
                    Slice::from(if axis.axis == Axis(0) { span.clone() } else { columns.clone() })
                };
                let [queries, keys, values] = [&queries, &keys, &values].map(|all| all.slice_each_axis(part));
                mixed.slice_each_axis_mut(part).assign(&attention(queries, keys).dot(&values));
            }
        }
        let states = self.attended_norm.apply(self.attended.apply(&mixed) + states);
        let widened = self.widen.apply(&states).mapv_into(gelu);
        self.output_norm.apply(self.narrow.apply(&widened) + states)
    }
}

/// The softmax of the scaled dot products, one row for each query.
fn attention(queries: ArrayView2<'_, f32>, keys: ArrayView2<'_, f32>) -> Array2<f32> {
    let mut scores = queries.dot(&keys.t()) / (queries.ncols() as f32).sqrt();
    for mut row in scores.rows_mut() {
        let top = row.fold(f32::MIN, |top, score| top.max(*score));
        row.mapv_inplace(|score| (score - top).exp());
        row /= row.sum();
    }
    scores
}

fn gelu(x: f32) -> f32 {
    0.5 * x * (1.0 + libm::erff(x * std::f32::consts::FRAC_1_SQRT_2))
}

impl Linear {
    fn apply(&self, states: &Array2<f32>) -> Array2<f32> {
        states.dot(&self.weight) + &self.bias
    }
}

impl Norm {
    fn apply(&self, mut states: Array2<f32>) -> Array2<f32> {
        let width = states.ncols() as f32;
        for mut row in states.rows_mut() {
            row -= row.sum() / width;
            row /= (row.dot(&row) / width + self.epsilon).sqrt();
        }
        states * &self.weight + &self.bias
    }
}

impl Weights<'_> {
    fn layer(&self, number: usize) -> Result<Layer, String> {
        let width = self.config.hidden_size;
        let wide = self.config.intermediate_size;
        let name = |part: &str| format!("encoder.layer.{number}.{part}");
        Ok(Layer {
            query: self.linear(&name("attention.self.query"), width, width)?,
            key: self.linear(&name("attention.self.key"), width, width)?,
            value: self.linear(&name("attention.self.value"), width, width)?,
            attended: self.linear(&name("attention.output.dense"), width, width)?,
            attended_norm: self.norm(&name("attention.output"))?,
            widen: self.linear(&name("intermediate.dense"), width, wide)?,
            narrow: self.linear(&name("output.dense"), wide, width)?,
            output_norm: self.norm(&name("output"))?,
        })
    }

    fn linear(&self, name: &str, inputs: usize, outputs: usize) -> Result<Linear, String> {
        let weight = self.matrix(&format!("{name}.weight"), outputs, inputs)?.t().as_standard_layout().into_owned();
        Ok(Linear { weight, bias: self.numbers(&format!("{name}.bias"), &[outputs])?.into() })
    }

    fn norm(&self, owner: &str) -> Result<Norm, String> {
        let vector = |part: &str| self.numbers(&format!("{owner}.LayerNorm.{part}"), &[self.config.hidden_size]);
        Ok(Norm { weight: vector("weight")?.into(), bias: vector("bias")?.into(), epsilon: self.config.layer_norm_eps })
    }

    fn matrix(&self, name: &str, rows: usize, columns: usize) -> Result<Array2<f32>, String> {
        Array2::from_shape_vec((rows, columns), self.numbers(name, &[rows, columns])?)
            .map_err(|error| error.to_string())
    }

    fn numbers(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>, String> {
        let tensor = self.tensors.tensor(name).or_else(|_| self.tensors.tensor(&format!("bert.{name}")));
        let tensor = tensor
            .ok()
            .filter(|tensor| tensor.shape() == shape)
            .ok_or_else(|| format!("it has no tensor {name} of size {shape:?}"))?;
        let halves = || tensor.data().as_chunks().0.iter();
        match tensor.dtype() {
            Dtype::F32 => Ok(tensor.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect()),
            Dtype::F16 => Ok(halves().map(|bytes| half::f16::from_le_bytes(*bytes).to_f32()).collect()),
            Dtype::BF16 => Ok(halves().map(|bytes| half::bf16::from_le_bytes(*bytes).to_f32()).collect()),
            other => Err(format!("its weights are of the type {other}, not floating-point numbers")),
        }
    }
}
