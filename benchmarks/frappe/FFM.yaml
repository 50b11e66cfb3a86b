name: frappe-FFM
data: {train: train.csv.gz, validation: validation.csv.gz, test: test.csv.gz, label: label}
fields:
  user: &token {kind: categorical, min_count: 1}
  item: *token
  daytime: *token
  weekday: *token
  isweekend: *token
  homework: *token
  cost: *token
  weather: *token
  country: *token
  city: *token
model: {preset: FFM, embedding_dim: 10}
train: {optimizer: adam, learning_rate: 0.3, l2: 0.00001, averaging: 0.9, monitor: auc, epochs: 25, oov_rate: 0}
