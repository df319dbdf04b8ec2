//! Turns a table of sentences into an enum.

/// Each row has a variant, its parts, and its sentence in English and in Chinese. The compiler refuses a sentence
/// that names an unknown part. The enum must have the rows `Nothing` and `Both`.
macro_rules! sentences {
    (
        $(#[$doc:meta])*
        pub enum $name:ident {
            $( $variant:ident $({ $($part:ident: $type:ty),* })? => $english:literal, $chinese:literal; )*
        }
    ) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $( #[doc = concat!("Says: ", $english)] $variant $({ $( #[doc = "A part of the sentence."] $part: $type ),* })?, )*
        }

        impl Part for $name {
            fn word(&self, language: Language) -> String {
                match self {
                    $( Self::$variant $({ $($part),* })? => {
                        $($( let $part = $part.word(language); )*)?
                        match language {
                            Language::English => format!($english),
                            Language::Chinese => format!($chinese),
                        }
                    } )*
                }
            }

            fn visit_quotes(&mut self, visit: &mut dyn FnMut(&mut Quote)) {
                match self {
                    $( Self::$variant $({ $($part),* })? => { $($( $part.visit_quotes(visit); )*)? } )*
                }
            }
        }

        impl $name {
            /// The sentence in `language`.
            pub fn in_language(&self, language: Language) -> String {
                self.word(language)
            }

            /// Calls `visit` for each quote of an upstream in it.
            pub fn for_each_quote(&mut self, mut visit: impl FnMut(&mut Quote)) {
                self.visit_quotes(&mut visit);
            }

            /// This sentence, and `next` after it.
            pub fn then(self, next: Self) -> Self {
                match (self, next) {
                    (only, Self::Nothing) | (Self::Nothing, only) => only,
                    (first, second) => Self::Both { first: Closed(Box::new(first)), second: Box::new(second) },
                }
            }
        }

        /// The sentence in English, for logs and commands.
        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(&self.word(Language::English))
            }
        }
    };
}

pub(super) use sentences;
